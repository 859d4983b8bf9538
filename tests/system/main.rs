//! The product against real clients and servers, in network namespaces. Needs root.

mod adopt;
mod backup;
#[path = "../../simulators/bladecenter.rs"]
mod bladecenter;
mod config;
mod cutover;
mod daemon;
mod dhcp;
mod discover;
mod dns;
mod doctor;
mod export;
mod faults;
mod firmware;
mod four;
mod fuzzed;
mod gate;
mod hardware;
mod history;
mod image;
mod installers;
mod inventory;
#[path = "../../simulators/ipmi.rs"]
mod ipmi;
mod ldap;
mod limits;
mod manual;
mod mirror;
mod node_scripts;
mod once;
mod package;
mod privilege;
mod queues;
mod roles;
mod rollout;
mod slurm;
mod ssh;
mod support;
mod tftp;
mod torque;
mod upgrade;
mod web;
mod why;
#[path = "../../simulators/yaboot/mod.rs"]
mod yaboot;
