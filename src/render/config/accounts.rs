//! Who can log in: the admins, and the directory's users.

use anyhow::Result;

use super::platform::uses_directory;
use super::{Action, Configuration, File, Kind, Platform, Source, lines};
use crate::inventory::{DirectorySource, Release};

const KEY_COMMAND: &str =
    "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\nAuthorizedKeysCommandUser nobody\n";
const MAKE_HOME: &str = "session optional pam_mkhomedir.so umask=0077\n";

pub fn add_admins(config: &mut Configuration, admin_keys: &[String]) {
    if !admin_keys.is_empty() {
        let keys = File::of_kind(Kind::Tail, lines(admin_keys)).mode("600");
        config.add("/root/.ssh/authorized_keys", keys);
        config.folders.insert("/root/.ssh".into(), "700");
    }
}

pub fn add_users(config: &mut Configuration, source: &Source) -> Result<()> {
    let without_directory = match source.platform {
        // Left in NSS with no server to ask, nss_ldap would hold up every login.
        Platform::Fedora12 => "authconfig --update --nostart --disableldap --disableldapauth",
        _ => "",
    };
    config.set("ACCOUNTS_COMMAND", without_directory);
    let directory = source.variables.directory.as_ref();
    let Some(directory) = directory.filter(|_| uses_directory(source.cluster, source.node)) else {
        return Ok(());
    };
    let render = |name| source.templates.render(name, &source.variables);
    if source.platform == Platform::Fedora12 {
        add_for_fedora_12(config, source, render("ldap.conf")?);
        return Ok(());
    }
    config.add(directory.ca_file, File::new(directory.ca).restarts("sssd"));
    let settings = File::new(render("sssd.conf")?).mode("600").restarts("sssd");
    config.add("/etc/sssd/sssd.conf", settings.then(Action::Accounts));
    config.run("sssd", "sssd-ldap");

    let system = source.cluster.system_of(source.node);
    let (path, kind) = match system.and_then(|system| system.native()) {
        // It has no folder for additions.
        Some(Release::Rhel(8)) => ("/etc/ssh/sshd_config", Kind::Head),
        _ => (
            "/etc/ssh/sshd_config.d/40-provision-users.conf",
            Kind::Whole,
        ),
    };
    let sshd = source.platform.sshd();
    config.add(path, File::of_kind(kind, KEY_COMMAND).restarts(sshd));

    let select = "authselect select sssd --force";
    if source.platform == Platform::RedHat {
        // SELinux lets only oddjob make homes.
        config.set("ACCOUNTS_COMMAND", format!("{select} with-mkhomedir"));
        config.run("oddjobd", "oddjob-mkhomedir");
        return Ok(());
    }
    config.add("/etc/pam.d/sshd", File::of_kind(Kind::Tail, MAKE_HOME));
    if source.platform == Platform::RedHatImage {
        config.set("ACCOUNTS_COMMAND", select);
        return Ok(());
    }
    // sssd starts these responders itself, and their sockets would then fail at each boot.
    for socket in ["nss", "pam", "pam-priv", "ssh"] {
        let path = format!("/etc/systemd/system/sssd-{socket}.socket");
        config.add(path, File::of_kind(Kind::Link, "/dev/null"));
    }
    Ok(())
}

fn add_for_fedora_12(config: &mut Configuration, source: &Source, settings: String) {
    let Some(directory) = &source.cluster.site.directory else {
        return;
    };
    config.add("/etc/ldap.conf", File::new(settings).then(Action::Accounts));
    // Without `clear_binds`, no password may leave the node.
    let passwords = match directory.clear_binds {
        true => "--enableldapauth",
        false => "--disableldapauth",
    };
    let options = "--update --nostart --enableldap --enablelocauthorize --enablemkhomedir";
    config.set(
        "ACCOUNTS_COMMAND",
        format!("authconfig {options} {passwords}"),
    );
    // Its sshd cannot ask a program for keys, and these users have no passwords.
    if let DirectorySource::Listed { users, .. } = &directory.source {
        for user in users.iter().filter(|user| !user.ssh_keys.is_empty()) {
            let path = format!("/etc/ssh/user-keys/{}", user.name);
            config.add(path, File::new(lines(&user.ssh_keys)));
        }
        let keys = File::of_kind(Kind::Head, "AuthorizedKeysFile2 /etc/ssh/user-keys/%u\n");
        config.add("/etc/ssh/sshd_config", keys.restarts("sshd"));
    }
}
