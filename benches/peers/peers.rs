//! The other servers. Each has the same nodes and files as we do, and logs no more than warnings.

use std::process::Command;

use anyhow::Result;
use async_tftp::server::TftpServerBuilder;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::lab::{DOMAIN, Fleet, HEAD, Lab, RELAY, Server};
use crate::node::LOADER;

pub fn kea(lab: &Lab, fleet: Fleet) -> Result<Server> {
    let reserve = |number| {
        serde_json::json!({
            "hw-address": Fleet::mac_text(number),
            "ip-address": fleet.address(number),
            "hostname": Fleet::name(number),
        })
    };
    let config = serde_json::json!({"Dhcp4": {
        // UDP sockets are the cheaper kind, and serve where every client is relayed.
        "interfaces-config": {"interfaces": ["boot0"], "dhcp-socket-type": "udp"},
        // Its usual queue of 64 would drop some of what we have under way.
        "multi-threading": {"enable-multi-threading": true, "thread-pool-size": 0, "packet-queue-size": 256},
        "lease-database": {"type": "memfile", "persist": true, "name": "@LAB@/kea.leases"},
        "host-reservation-identifiers": ["hw-address"],
        "reservations-out-of-pool": true,
        "match-client-id": false,
        "valid-lifetime": 43200,
        "next-server": HEAD,
        "boot-file-name": LOADER,
        "option-data": [
            {"name": "routers", "data": RELAY},
            {"name": "domain-name-servers", "data": HEAD},
            {"name": "domain-name", "data": DOMAIN},
        ],
        "subnet4": [{
            "id": 1,
            "subnet": "10.64.0.0/15",
            "reservations": fleet.numbers().map(reserve).collect::<Vec<_>>(),
        }],
        "loggers": [{"name": "kea-dhcp4", "severity": "WARN", "output_options": [{"output": "stderr"}]}],
    }});
    lab.configure("kea.json", &config.to_string())?;
    // An earlier run may have left one.
    let _ = std::fs::remove_file(lab.path("kea.leases"));
    let mut kea = lab.command("kea-dhcp4 -c kea.json");
    kea.env("KEA_PIDFILE_DIR", lab.path(""))
        .env("KEA_LOCKFILE_DIR", lab.path(""));
    kea.env(
        "KEA_LFC_EXECUTABLE",
        lab.options.peers.join("usr/sbin/kea-lfc"),
    );
    lab.start("Kea", kea, 67)
}

/// DNS and TFTP, and with `dhcp` that too.
pub fn dnsmasq(lab: &Lab, fleet: Fleet, dhcp: bool) -> Result<Server> {
    let host = |number| format!("{} {}.{DOMAIN}", fleet.address(number), Fleet::name(number));
    lab.write("hosts", fleet.lines(host))?;
    let mut config = format!(
        "keep-in-foreground\nuser=root\npid-file=\nlog-facility=-\n\
         listen-address={HEAD}\nbind-interfaces\n\
         no-resolv\nno-hosts\naddn-hosts=@LAB@/hosts\nlocal=/{DOMAIN}/\ndomain={DOMAIN}\n\
         enable-tftp\ntftp-root=@LAB@/files\ntftp-max=8192\nquiet-tftp\n"
    );
    if dhcp {
        config += &format!(
            "dhcp-range=10.0.0.0,static,255.255.252.0,12h\n\
             dhcp-range=10.64.0.0,static,255.254.0.0,12h\n\
             dhcp-authoritative\nno-ping\nquiet-dhcp\n\
             dhcp-lease-max=100000\ndhcp-leasefile=@LAB@/dnsmasq.leases\n\
             dhcp-userclass=set:ipxe,iPXE\n\
             dhcp-boot=tag:!ipxe,{LOADER}\ndhcp-boot=tag:ipxe,boot.ipxe\n"
        );
        config += &fleet.lines(|number| {
            let (mac, name) = (Fleet::mac_text(number), Fleet::name(number));
            format!("dhcp-host={mac},{},{name}", fleet.address(number))
        });
        lab.write("dnsmasq.leases", "")?;
    }
    lab.configure("dnsmasq.conf", &config)?;
    lab.start(
        "dnsmasq",
        lab.command("dnsmasq --conf-file=dnsmasq.conf"),
        69,
    )
}

pub fn nsd(lab: &Lab, fleet: Fleet) -> Result<Server> {
    let record = |number| format!("{} A {}", Fleet::name(number), fleet.address(number));
    let apex = format!("$TTL 60\n@ SOA head root 1 60 60 60 5\n@ NS head\nhead A {HEAD}\n");
    lab.write("zone", apex + &fleet.lines(record))?;
    let cores = std::thread::available_parallelism()?;
    let config = format!(
        "server:\n ip-address: {HEAD}\n server-count: {cores}\n reuseport: yes\n\
         minimal-responses: yes\n rrl-ratelimit: 0\n username: \"\"\n database: \"\"\n\
         pidfile: \"\"\n zonesdir: @LAB@\n xfrdir: @LAB@\n xfrdfile: \"\"\n zonelistfile: zones\n\
         remote-control:\n control-enable: no\n\
         zone:\n name: {DOMAIN}\n zonefile: zone\n"
    );
    lab.configure("nsd.conf", &config)?;
    lab.start("NSD", lab.command("nsd -d -c nsd.conf"), 53)
}

pub fn tftpd_hpa(lab: &Lab) -> Result<Server> {
    let serve = format!("in.tftpd --foreground --ipv4 --user root --address {HEAD}:69 --secure");
    let mut command = lab.command(&serve);
    command.arg(lab.path("files"));
    lab.start("tftpd-hpa", command, 69)
}

pub fn atftpd(lab: &Lab) -> Result<Server> {
    let mut command = lab.command(&format!(
        "atftpd --daemon --no-fork --user root.root --bind-address {HEAD} --maxthread 1000 \
         --no-multicast --verbose=4 --logfile -"
    ));
    command.arg(lab.path("files"));
    lab.start("atftpd", command, 69)
}

/// It is a library, so this program is started again to be the server.
pub fn async_tftp(lab: &Lab) -> Result<Server> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--serve-async-tftp").arg(lab.path("files"));
    lab.start("async-tftp", command, 69)
}

#[tokio::main]
pub async fn serve_async_tftp(folder: &std::path::Path) -> Result<()> {
    let server = TftpServerBuilder::with_dir_ro(folder)?.bind((HEAD, 69).into());
    Ok(server.build().await?.serve().await?)
}

/// Gives nginx a certificate like the head's, and returns its CA.
pub fn certify_nginx(lab: &Lab) -> Result<String> {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.distinguished_name.push(DnType::CommonName, "nginx's CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let own = CertificateParams::new([HEAD.to_string()])?.signed_by(&key, &ca)?;
    lab.write("nginx.pem", own.pem() + &key.serialize_pem())?;
    Ok(ca.pem())
}

/// Serves the folder `www`, to a POST as to a GET, and over TLS too if it has a certificate.
pub fn nginx(lab: &Lab) -> Result<Server> {
    let config = "daemon off; user root; pid nginx.pid; worker_processes auto;
events { worker_connections 8192; }
http {
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
    open_file_cache max=1000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen 80 reuseport backlog=4096; root www; error_page 405 =200 $uri; @TLS@ }
}
";
    let tls =
        "listen 443 ssl reuseport backlog=4096; ssl_protocols TLSv1.3; ssl_session_tickets off;
        ssl_certificate nginx.pem; ssl_certificate_key nginx.pem;";
    let tls = if lab.path("nginx.pem").exists() {
        tls
    } else {
        ""
    };
    lab.write("nginx.conf", config.replace("@TLS@", tls))?;
    let mut command = lab.command("nginx -e stderr -c nginx.conf -p");
    command.arg(lab.path(""));
    lab.start("nginx", command, 80)
}
