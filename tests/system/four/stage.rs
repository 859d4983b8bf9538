//! Showing the site to a person. `scripts/demo` sets `PROVISION_DEMO` to `show` or `keep`.

use std::io::{BufRead, BufReader, IsTerminal, pipe};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use testkit::Background;
use testkit::head::Head;
use tokio::signal::unix::{SignalKind, signal};

const KEPT_FOR: Duration = Duration::from_secs(3600);

pub fn has_audience() -> bool {
    std::env::var_os("PROVISION_DEMO").is_some()
}

pub fn narrate(text: &str) {
    println!("\n# {text}");
}

fn prompt(arguments: &str) {
    println!("\n[simulated site] $ provision {arguments}");
}

/// Shows all that a command prints as it comes, and returns it.
pub fn show(head: &Head, arguments: &str, status: i32) -> String {
    prompt(arguments);
    let (output, input) = pipe().unwrap();
    let mut command = head.command(arguments);
    command.stdout(input.try_clone().unwrap()).stderr(input);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut printed = String::new();
    for line in BufReader::new(output).lines().map(Result::unwrap) {
        println!("{line}");
        printed += &(line + "\n");
    }
    assert_eq!(child.wait().unwrap().code(), Some(status));
    printed
}

/// `status --watch` on the audience's terminal, until this is dropped.
pub fn watch(head: &Head) -> Option<Background> {
    (has_audience() && std::io::stdout().is_terminal()).then(|| {
        prompt("status --watch");
        Background::start(&mut head.command("status --watch"))
    })
}

/// Shows the first picture that `status --watch` prints into a pipe, and returns it.
pub fn one_frame(head: &Head) -> String {
    prompt("status --watch");
    let mut watch = Background::start(head.command("status --watch").stdout(Stdio::piped()));
    let mut frame = String::new();
    for line in BufReader::new(watch.0.stdout.take().unwrap()).lines() {
        let line = line.unwrap();
        println!("{line}");
        frame += &format!("{line}\n");
        if line.contains("  . ") {
            break;
        }
    }
    frame
}

pub fn finale(head: &Head, link: &str) {
    if std::env::var("PROVISION_DEMO").as_deref() != Ok("keep") {
        return narrate("The site ends here. With `scripts/demo four --keep` it stays up.");
    }
    let script = format!(
        "#!/bin/sh\nexec '{}' --inventory '{}' --state '{}' \"$@\"\n",
        env!("CARGO_BIN_EXE_provision"),
        head.path("site.yaml").display(),
        head.path("state").display(),
    );
    head.write("provision", script);
    let command = head.path("provision");
    std::fs::set_permissions(&command, PermissionsExt::from_mode(0o755)).unwrap();
    narrate(&format!("The page: {link}"));
    narrate("The site stays up until Ctrl-C, or for an hour. In another terminal, as root:");
    for arguments in [
        "status --watch",
        "why r3c3b13",
        "chassis prepare @chassis:r2c2",
        "install @chassis:r2c2",
    ] {
        println!("{} {arguments}", command.display());
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
            () = tokio::time::sleep(KEPT_FOR) => {}
        }
    });
}
