//! Completions and man pages, read by the real shells and by man.

use std::process::Command;

use testkit::{has, succeed};

fn shell(name: &str, script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(name);
    command.args(["-ec", script, env!("CARGO_BIN_EXE_provision")]);
    succeed(command.current_dir(&folder).env("HOME", folder.path()))
}

#[test]
fn bash_completes_commands_flags_and_values_and_zsh_loads_its_script() {
    let complete = |words: &str| {
        let script = format!(
            "source <(\"$0\" completions bash); COMP_WORDS=(provision {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _provision provision \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        shell("bash", &script)
    };
    assert_eq!(complete("doc"), "doctor\n");
    assert_eq!(complete("doctor fire"), "firewall\n");
    assert_eq!(complete("mirror sync --meta"), "--metadata-only\n");
    let zsh = "\"$0\" completions zsh >_provision; zsh -n _provision; fpath=($PWD $fpath)
        autoload -U compinit; compinit -u; echo $_comps[provision]";
    assert_eq!(shell("zsh", zsh), "_provision\n");
}

#[test]
fn every_command_has_a_page_that_man_can_show() {
    let script = "\"$0\" man pages/man1; ls pages/man1; MANWIDTH=200 man -l pages/man1/provision-power-off.1";
    let shown = shell("sh", script);
    for part in [
        "provision.1\n",
        "provision-doctor.1\n",
        "provision-mirror-sync.1\n",
        "Cut the power, with no shutdown",
        "PROVISION_STATE",
    ] {
        has(&shown, part);
    }
}
