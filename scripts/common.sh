# shellcheck shell=sh
# Shared by the scripts here, which run from the top of the repository.

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin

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

# `cargo test`, built as the user and run as root: the tests make namespaces.
test_as_root() {
	if [ "$(id -u)" -eq 0 ]; then
		cargo test --locked "$@"
	else
		cargo --config 'target."cfg(unix)".runner="sudo --preserve-env"' test --locked "$@"
	fi
}
