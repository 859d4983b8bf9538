# shellcheck shell=sh
# Starting things at boot, with systemd.

enable_service() {
	in_system systemctl --quiet enable "$1.service"
}

start_agent_at_boot() {
	units=$ROOT/etc/systemd/system
	mkdir -p "$units"
	write_units "$units"
	for unit in hello report agent; do enable_service "provision-$unit"; done
}
