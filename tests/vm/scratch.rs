use crate::rehearsal::Kept;

#[test]
fn a_reinstall_replaces_the_system_and_keeps_scratch() {
    let lab = Kept::start(&[]);
    lab.on_node("echo results >/scratch/kept && touch /root/lost");
    lab.run(&["provision", "install", "n01", "--yes", "--no-power"]);
    lab.reboot();
    assert_eq!(lab.on_node("cat /scratch/kept; ls /root"), "results");
}
