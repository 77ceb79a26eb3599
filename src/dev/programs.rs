//! Finds the programs that a control plane needs, and installs them if it must.
//!
//! The order is `KUBEBUILDER_ASSETS`, `PATH`, our cache, conda-forge, and last the envtest archive. These calls block.

use std::env;
use std::fs::{self, File};
use std::io::{IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;

use super::{Process, log_tail};

/// conda-forge packages that are installed together, in one folder of the cache.
#[derive(Clone, Copy, Debug)]
pub struct Packages<'a> {
    pub folder: &'a str,
    pub specs: &'a [&'a str],
}

pub const KUBERNETES: Packages =
    Packages { folder: "kubernetes-1.34.3", specs: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"] };

const ENVTEST: &str = "envtest-v1.34.1";
const ENVTEST_RELEASES: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const INSTALL_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Written last, so that an interrupted installation is never mistaken for a whole one.
const COMPLETE: &str = ".complete";

#[derive(Clone, Debug)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub kubectl: PathBuf,
    /// The envtest archive lacks it.
    pub controller_manager: Option<PathBuf>,
}

impl Programs {
    pub fn find() -> Result<Self> {
        let finder = Finder::from_env()?;
        Ok(Self {
            etcd: finder.kubernetes("etcd")?,
            api_server: finder.kubernetes("kube-apiserver")?,
            kubectl: finder.kubernetes("kubectl")?,
            controller_manager: finder.installed("kube-controller-manager", KUBERNETES.folder),
        })
    }
}

/// Any program that conda-forge has, such as `find("helm", Packages { folder: "helm", specs: &["kubernetes-helm"] })`.
pub fn find(program: &str, packages: Packages) -> Result<PathBuf> {
    Finder::from_env()?.conda(program, packages).with_context(|| format!("{program} is not on PATH"))
}

struct Finder {
    /// `KUBEBUILDER_ASSETS`, then `PATH`.
    folders: Vec<PathBuf>,
    cache: PathBuf,
}

impl Finder {
    fn from_env() -> Result<Self> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mut folders: Vec<_> = set("KUBEBUILDER_ASSETS").map(PathBuf::from).into_iter().collect();
        folders.extend(env::split_paths(&set("PATH").unwrap_or_default()));
        let caches = set("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = caches.context("there is no folder for downloads; set HOME or XDG_CACHE_HOME")?.join("sandkeeper");
        Ok(Self { folders, cache })
    }

    fn on_path(&self, program: &str) -> Option<PathBuf> {
        self.folders.iter().find_map(|folder| executable(folder.join(program)))
    }

    fn installed(&self, program: &str, folder: &str) -> Option<PathBuf> {
        let prefix = self.cache.join(folder);
        let cached = || executable(prefix.join("bin").join(program)).filter(|_| prefix.join(COMPLETE).exists());
        self.on_path(program).or_else(cached)
    }

    fn kubernetes(&self, program: &str) -> Result<PathBuf> {
        if let Some(path) = self.installed(program, KUBERNETES.folder).or_else(|| self.installed(program, ENVTEST)) {
            return Ok(path);
        }
        self.conda(program, KUBERNETES).or_else(|conda| {
            self.install(program, ENVTEST, |prefix, log| self.download_envtest(prefix, log)).map_err(|archive| {
                anyhow::anyhow!(
                    "cannot find or install {program}. Put etcd, kube-apiserver and kubectl in a folder and set \
                     KUBEBUILDER_ASSETS to it.\n  conda-forge: {conda:#}\n  envtest archive: {archive:#}"
                )
            })
        })
    }

    fn conda(&self, program: &str, packages: Packages) -> Result<PathBuf> {
        self.install(program, packages.folder, |prefix, log| {
            let installer = ["micromamba", "mamba", "conda"].iter().find_map(|name| self.on_path(name));
            let mut command = Command::new(installer.context("none of micromamba, mamba and conda is on PATH")?);
            command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
            let what = format!("Installing {} from conda-forge", packages.specs.join(", "));
            run(&what, command.arg(prefix).args(packages.specs), log)
        })
    }

    /// Fills a folder of the cache, unless another process gets there first.
    fn install(&self, program: &str, folder: &str, fill: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        if let Some(path) = self.installed(program, folder) {
            return Ok(path);
        }
        let cannot_write = || format!("cannot write to {}; set XDG_CACHE_HOME", self.cache.display());
        fs::create_dir_all(&self.cache).with_context(cannot_write)?;
        let lock = File::create(self.cache.join(format!("{folder}.lock"))).with_context(cannot_write)?;
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another process to install {folder}");
            lock.lock()?;
        }
        let prefix = self.cache.join(folder);
        if !prefix.join(COMPLETE).exists() {
            let log = self.cache.join(format!("{folder}.log"));
            let _ = fs::remove_dir_all(&prefix);
            let _ = fs::remove_file(&log);
            fill(&prefix, &log)?;
            File::create(prefix.join(COMPLETE)).with_context(cannot_write)?;
        }
        self.installed(program, folder).with_context(|| format!("{} holds no {program}", prefix.display()))
    }

    fn download_envtest(&self, prefix: &Path, log: &Path) -> Result<()> {
        let (platform, checksum) = envtest_archive()?;
        let url = format!("{ENVTEST_RELEASES}/{ENVTEST}/{ENVTEST}-{platform}.tar.gz");
        fs::create_dir_all(prefix)?;
        let archive = prefix.join("archive.tar.gz");
        let mut curl = Command::new(self.on_path("curl").context("curl is not on PATH")?);
        curl.args(["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20", &url, "--output"]);
        run(&format!("Downloading {url}"), curl.arg(&archive), log)?;
        unpack(&archive, checksum, &prefix.join("bin"), log)
    }
}

fn executable(path: PathBuf) -> Option<PathBuf> {
    let file = path.metadata().ok()?;
    (file.is_file() && file.permissions().mode() & 0o111 != 0).then(|| std::path::absolute(path).ok())?
}

/// This machine's archive and its SHA-512.
fn envtest_archive() -> Result<(&'static str, &'static str)> {
    Ok(match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => (
            "linux-amd64",
            "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0\
             f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63\
             d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
        ),
        ("macos", "x86_64") => (
            "darwin-amd64",
            "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651\
             b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffc\
             af759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
        ),
        (os, arch) => bail!("there is none for {os} on {arch}"),
    })
}

fn unpack(archive: &Path, checksum: &str, into: &Path, log: &Path) -> Result<()> {
    let (mut file, mut hash, mut buffer) = (File::open(archive)?, digest::Context::new(&digest::SHA512), [0; 1 << 16]);
    while let read @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..read]);
    }
    let actual: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(actual == checksum, "the download's SHA-512 is {actual}, not {checksum}");
    fs::create_dir_all(into)?;
    run(
        "Unpacking",
        Command::new("tar").arg("-xzf").arg(archive).arg("--strip-components=2").arg("-C").arg(into),
        log,
    )?;
    Ok(fs::remove_file(archive)?)
}

/// Runs an installer to its end, and shows that it is still at work.
fn run(what: &str, command: &mut Command, log: &Path) -> Result<()> {
    // Unlike our other children, an installer needs the user's proxy.
    command.envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy")));
    let mut process = Process::spawn(command, log)?;
    let (started, terminal) = (Instant::now(), std::io::stderr().is_terminal());
    eprint!("{what} ...");
    let status = loop {
        match process.exit_status() {
            Some(status) => break status,
            None if started.elapsed() > INSTALL_LIMIT => process.kill(),
            None if terminal => eprint!("{:>5} s\x1b[7D", started.elapsed().as_secs()),
            None => {}
        }
        std::thread::sleep(Duration::from_millis(200));
    };
    eprintln!(" {} after {} s", if status.success() { "done" } else { "failed" }, started.elapsed().as_secs());
    ensure!(status.success(), "{status}: {}", log_tail(log, 8));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dev::Scratch;

    fn put_program(folder: &Path, name: &str) -> Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(name), "")?;
        Ok(fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?)
    }

    #[test]
    fn assets_come_before_path_and_path_before_the_cache() {
        let scratch = Scratch::new().unwrap();
        let [assets, path, cache] = ["assets", "path", "cache"].map(|name| scratch.path().join(name));
        let finder = Finder { folders: vec![assets.clone(), path.clone()], cache: cache.clone() };
        finder.install("etcd", ENVTEST, |prefix, _| put_program(&prefix.join("bin"), "etcd")).unwrap();
        assert!(finder.kubernetes("etcd").unwrap().starts_with(cache));
        for earlier in [path, assets] {
            put_program(&earlier, "etcd").unwrap();
            assert_eq!(finder.kubernetes("etcd").unwrap(), earlier.join("etcd"));
        }
    }

    #[test]
    fn racing_installers_install_once_and_do_not_trust_a_broken_attempt() {
        let scratch = Scratch::new().unwrap();
        let finder = Finder { folders: vec![], cache: scratch.path().to_owned() };
        let fill = |prefix: &Path| put_program(&prefix.join("bin"), "helm");
        finder.install("helm", "helm", |prefix, _| fill(prefix).and_then(|()| bail!("interrupted"))).unwrap_err();
        let installs = std::sync::Mutex::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let counted = |prefix: &Path, _: &Path| fill(prefix).map(|()| *installs.lock().unwrap() += 1);
                    finder.install("helm", "helm", counted).unwrap()
                });
            }
        });
        assert_eq!(installs.into_inner().unwrap(), 1);
    }

    #[test]
    fn with_no_way_to_install_the_error_names_each_way_out() {
        let scratch = Scratch::new().unwrap();
        let error = Finder { folders: vec![], cache: scratch.path().to_owned() }.kubernetes("etcd").unwrap_err();
        for way in ["KUBEBUILDER_ASSETS", "micromamba", "curl"] {
            assert!(error.to_string().contains(way), "{error}");
        }
    }

    #[test]
    fn an_archive_is_unpacked_only_if_its_checksum_matches() {
        let scratch = Scratch::new().unwrap();
        let [archive, bin, log] = ["a.tar.gz", "bin", "log"].map(|name| scratch.path().join(name));
        put_program(&scratch.path().join("controller-tools/envtest"), "etcd").unwrap();
        let mut tar = Command::new("tar");
        tar.arg("-czf").arg(&archive).arg("controller-tools").current_dir(scratch.path()).status().unwrap();

        assert!(unpack(&archive, "00", &bin, &log).unwrap_err().to_string().contains("SHA-512"));
        assert!(!bin.exists());
        let sum = digest::digest(&digest::SHA512, &fs::read(&archive).unwrap());
        unpack(&archive, &sum.as_ref().iter().map(|b| format!("{b:02x}")).collect::<String>(), &bin, &log).unwrap();
        assert!(executable(bin.join("etcd")).is_some());
    }
}
