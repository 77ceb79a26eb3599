//! Installing, scraping, restarting and removing the service.

mod certificates;
mod install;
mod manual;
mod monitoring;
mod packaging;
mod replicas;
