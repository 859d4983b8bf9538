# shellcheck shell=sh
# Shared by the scripts here, which run from the top of the repository.

PATH=$PWD/target/cargo-tools/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

as_root() {
	if [ "$(id -u)" -eq 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "error: \`$1\` needs root, and there is no sudo; run this script as root" >&2
		exit 1
	fi
}

# A cargo command that builds as the user and runs the result as root, which namespaces need.
cargo_as_root() {
	if [ "$(id -u)" -eq 0 ]; then
		cargo "$@"
	else
		cargo --config 'target."cfg(unix)".runner="sudo --preserve-env"' "$@"
	fi
}
