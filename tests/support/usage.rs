//! What a process has used, as Linux counts it.

pub struct Usage {
    pub resident_mib: f64,
    pub peak_mib: f64,
    /// In clock ticks, which only serve for ratios.
    pub cpu: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let (status, stat) = (read("status"), read("stat"));
        let mib = |field| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
            kib.expect("the process has ended").parse::<f64>().unwrap() / 1024.0
        };
        // User and system time are the 12th and 13th fields after the name.
        let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        Self {
            resident_mib: mib("VmRSS:"),
            peak_mib: mib("VmHWM:"),
            cpu: times.map(|t| t.parse::<f64>().unwrap()).sum(),
        }
    }
}
