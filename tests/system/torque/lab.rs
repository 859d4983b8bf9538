//! A Torque as an admin meets it: through its commands alone.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;
use testkit::head::Head;
use testkit::simulators::torque::Simulator;
use testkit::{eventually, succeed};

use super::real::Real;

/// Each with a second group.
const PEOPLE: [(&str, &str); 4] = [
    ("ada", "newcomers"),
    ("bob", "longjobs"),
    ("cyd", "lifesci"),
    ("dan", "townsend"),
];
/// The names that resolve at first, also below `cluster.test`.
const HOSTS: [&str; 8] = ["n01", "n02", "n03", "n04", "b01", "b02", "b03", "theirs"];
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
/// The defaults are 45 and 30 seconds.
const PROMPT_MOM: &str = "$status_update_time 3\n";
const PROMPT_MAUI: &str = "RMPOLLINTERVAL 00:00:02";

/// The `key = value` lines of a node or a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    /// Empty if it is not set.
    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn is(&self, state: &str) -> bool {
        self.get("state").split(',').any(|one| one == state)
    }

    /// Its cores, and its properties in order.
    pub fn hardware(&self) -> String {
        let mut properties = Vec::from_iter(self.get("properties").split(','));
        properties.sort_unstable();
        format!("{} {}", self.get("np"), properties.join(" "))
    }
}

enum Counterpart {
    Simulated(Simulator),
    Real(Real),
}

pub struct Torque {
    counterpart: Counterpart,
    /// `HOST` or `HOST:PORT`.
    server: String,
    lab: TempDir,
}

impl Torque {
    /// A server named `head`, with no nodes and no queues.
    pub fn start() -> Self {
        Self::start_as("head", ADDRESS)
    }

    pub fn start_named(server: &str) -> Self {
        Self::start_as(server, ADDRESS)
    }

    /// On a network of its own, which is a /8. Its commands work from any other.
    pub fn start_as(server: &str, address: Ipv4Addr) -> Self {
        let lab = tempfile::tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(lab.path().join(name), text).unwrap();
        fs::set_permissions(&lab, Permissions::from_mode(0o755)).unwrap();
        for folder in ["etc", "home", "maui"] {
            fs::create_dir(lab.path().join(folder)).unwrap();
        }
        let host = server.split(':').next().unwrap();
        let mut hosts = format!("127.0.0.1 localhost\n{address} {host}\n");
        hosts.extend(HOSTS.map(host_line));
        let mut passwd = "root:x:0:0::/root:/bin/sh\n".to_owned();
        let mut group = "root:x:0:\nusers:x:100:\n".to_owned();
        for ((user, second), id) in PEOPLE.into_iter().zip(3001..) {
            passwd += &format!("{user}:x:{id}:100::/home/{user}:/bin/sh\n");
            group += &format!("{second}:x:{id}:{user}\n");
            let home = lab.path().join("home").join(user);
            fs::create_dir(&home).unwrap();
            chown(home, Some(id), None).unwrap();
        }
        write("etc/hosts", hosts);
        write("etc/passwd", passwd);
        write("etc/group", group);
        write("etc/resolv.conf", "nameserver 127.0.0.1\n".into());
        write("etc/nsswitch.conf", "hosts: files dns\n".into());
        write("home/sleep", "#PBS -k oe\nexec sleep 900\n".into());
        write("server_name", format!("{server}\n"));
        let counterpart = match std::env::var_os("PROVISION_TORQUE") {
            None => Counterpart::Simulated(Simulator::start(lab.path())),
            Some(at) => Counterpart::Real(Real::start(at.as_ref(), lab.path(), host, address)),
        };
        let torque = Self {
            counterpart,
            server: server.into(),
            lab,
        };
        torque.write_mom_config(&format!("$pbsserver {server}\n"));
        torque.qmgr("set server keep_completed = 0");
        torque
    }

    #[track_caller]
    pub fn require_real(&self) {
        let is_real = matches!(self.counterpart, Counterpart::Real(_));
        assert!(is_real, "this needs the real Maui; run `just test-real`");
    }

    /// A file of the folder that its hosts share.
    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.path().join(name)
    }

    /// What makes the commands reach this server, as root on its host.
    pub fn prefix(&self) -> Vec<String> {
        match &self.counterpart {
            Counterpart::Simulated(simulator) => simulator.prefix(),
            Counterpart::Real(real) => real.prefix(),
        }
    }

    pub fn prefix_as(&self, user: &str) -> Vec<String> {
        let mut prefix = self.prefix();
        prefix.extend(["host.sh", "as", user].map(String::from));
        prefix
    }

    /// The keys of `batch` that lead here, but for `server`.
    pub fn keys(&self) -> [String; 3] {
        [
            format!("prefix: {:?}", self.prefix()),
            format!("config: {:?}", self.path("maui/maui.cfg")),
            format!("reload: {} host.sh restart-maui", self.prefix().join(" ")),
        ]
    }

    /// The `batch:` line of an inventory, with `more` keys.
    pub fn yaml(&self, more: &str) -> String {
        let mut keys = self.keys().to_vec();
        if more.contains("pbs_sched") {
            // It has no file to reload.
            keys.truncate(1);
        }
        keys.push(match self.server.split_once(':') {
            Some((_, port)) => format!("port: {port}"),
            None => format!("server: {}", self.server),
        });
        if more.contains("manage: all") && !more.contains("pbs_sched") {
            keys.push(format!("settings: [{PROMPT_MAUI:?}]"));
        }
        format!("batch: {{type: torque, {}, {more}}}\n", keys.join(", "))
    }

    /// An example site's inventory, led here.
    pub fn lead_here(&self, site: &str) -> String {
        let keys = self.keys().join("\n  ");
        let keys = format!("\nbatch:\n  server: head\n  settings: [{PROMPT_MAUI:?}]\n  {keys}\n");
        site.replace("\nbatch:\n", &keys)
    }

    /// Its hosts ask the daemon for every name but the server's own.
    pub fn use_dns(&self, head: &Head, domain: &str) {
        HOSTS.iter().for_each(|name| self.set_resolves(name, false));
        match &self.counterpart {
            Counterpart::Simulated(simulator) => simulator.use_dns(),
            Counterpart::Real(real) => real.use_dns(&head.network, domain),
        }
    }

    /// The MOMs that start from now on have the file that `node` is given.
    pub fn configure_moms(&self, head: &Head, node: &str) {
        self.write_mom_config(
            &head.run(&format!("render {node} /var/spool/torque/mom_priv/config")),
        );
    }

    fn write_mom_config(&self, config: &str) {
        fs::write(self.path("mom_config"), format!("{config}{PROMPT_MOM}")).unwrap();
    }

    pub fn set_resolves(&self, name: &str, resolves: bool) {
        let (path, line) = (self.path("etc/hosts"), host_line(name));
        let others = fs::read_to_string(&path).unwrap().replace(&line, "");
        fs::write(path, others + if resolves { &line } else { "" }).unwrap();
    }

    pub fn start_moms(&self, names: &[&str]) {
        (names.iter()).for_each(|name| self.start_mom_at(name, address_of(name)));
    }

    pub fn start_mom_at(&self, name: &str, address: Ipv4Addr) {
        match &self.counterpart {
            Counterpart::Simulated(simulator) => simulator.set_mom(name, true),
            Counterpart::Real(real) => real.start_mom(name, address),
        }
    }

    /// A power cut, which the server takes minutes to notice.
    pub fn stop_mom(&self, name: &str) {
        match &self.counterpart {
            Counterpart::Simulated(simulator) => simulator.set_mom(name, false),
            Counterpart::Real(real) => real.stop_mom(name),
        }
    }

    pub fn attempt(&self, user: &str, words: &[&str]) -> Output {
        self.command(user, words).output().unwrap()
    }

    fn command(&self, user: &str, words: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command.arg("80").args(self.prefix_as(user)).args(words);
        command
    }

    /// Runs a command that must succeed as root. Returns what it printed.
    #[track_caller]
    pub fn run(&self, words: &[&str]) -> String {
        succeed(&mut self.command("root", words))
    }

    #[track_caller]
    pub fn qmgr(&self, directive: &str) -> String {
        self.run(&["qmgr", "-a", "-c", directive])
    }

    pub fn add_queue(&self) {
        self.qmgr("create queue main queue_type=execution, enabled=true, started=true");
        self.qmgr("set server default_queue = main");
    }

    pub fn nodes(&self) -> BTreeMap<String, Fields> {
        records(&self.attempt("root", &["pbsnodes", "-a"]))
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Fields {
        self.nodes().remove(name).expect("Torque lacks the node")
    }

    pub fn wait_until_up(&self, name: &str) {
        eventually(&format!("{name} is up"), || {
            self.nodes().remove(name).filter(|node| {
                !["down", "offline", "state-unknown"]
                    .iter()
                    .any(|it| node.is(it))
            })
        });
    }

    /// A job that sleeps. Returns its id, or why it is refused.
    pub fn submit(&self, user: &str, options: &str) -> Result<String, String> {
        let words = ["qsub"].into_iter().chain(options.split_whitespace());
        let output = self.attempt(user, &Vec::from_iter(words.chain(["/home/sleep"])));
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    /// `None` once it has ended.
    pub fn job(&self, id: &str) -> Option<Fields> {
        let job = records(&self.attempt("root", &["qstat", "-f", id])).pop_first();
        job.map(|it| it.1).filter(|it| it.get("job_state") != "C")
    }

    /// Waits until the job has a session on its first host. Returns all of them, in order.
    pub fn hosts_of(&self, id: &str) -> Vec<String> {
        let job = eventually(&format!("the job {id} runs"), || {
            self.job(id).filter(|job| !job.get("session_id").is_empty())
        });
        let slots = job.get("exec_host").split('+');
        let mut hosts = Vec::from_iter(slots.filter_map(|it| Some(it.split_once('/')?.0.into())));
        hosts.sort();
        hosts.dedup();
        hosts
    }

    /// Runs a job of ada's to its start. Returns where the scheduler put it.
    #[track_caller]
    pub fn place(&self, options: &str) -> Vec<String> {
        let id = self.submit("ada", options).unwrap();
        let hosts = self.hosts_of(&id);
        self.delete(&id);
        hosts
    }

    /// The scheduler has passed the job over, if it starts a `later` one.
    #[track_caller]
    pub fn assert_waits(&self, id: &str, later: &str) {
        self.place(later);
        assert_eq!(self.job(id).unwrap().get("job_state"), "Q");
    }

    /// With no scheduler. Returns its id.
    pub fn start_job(&self, host: &str) -> String {
        self.wait_until_up(host);
        let id = self.submit("bob", "").unwrap();
        // A node that is up is unknown again for a moment when its MOM greets a restarted server.
        eventually("qrun takes the job", || {
            let output = self.attempt("root", &["qrun", "-H", host, &id]);
            output.status.success().then_some(())
        });
        self.hosts_of(&id);
        id
    }

    pub fn suspend(&self, id: &str) {
        self.run(&["qsig", "-s", "suspend", id]);
        eventually("the job is suspended", || {
            self.job(id).filter(|job| job.get("job_state") == "S")
        });
    }

    pub fn delete(&self, id: &str) {
        self.run(&["qdel", id]);
        eventually("the job has ended", || self.job(id).is_none().then_some(()));
    }
}

fn address_of(name: &str) -> Ipv4Addr {
    let position = HOSTS
        .iter()
        .position(|known| name.starts_with(known))
        .unwrap();
    Ipv4Addr::new(10, 0, 1, position as u8 + 1)
}

fn host_line(name: &str) -> String {
    format!("{} {name}.cluster.test {name}\n", address_of(name))
}

fn records(output: &Output) -> BTreeMap<String, Fields> {
    let text = String::from_utf8_lossy(&output.stdout).replace("\n\t", "");
    let record = |text: &str| {
        let (title, lines) = text.split_once('\n')?;
        let pairs = lines.lines().filter_map(|line| line.split_once(" = "));
        let pairs = pairs.map(|(key, value)| (key.trim().into(), value.into()));
        Some((title.into(), Fields(pairs.collect())))
    };
    text.split("\n\n").filter_map(record).collect()
}
