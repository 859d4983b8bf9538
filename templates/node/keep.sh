# shellcheck shell=sh
# What an image's install and Anaconda's hooks both know of kept partitions.

# MOUNT: the label of a file system that Anaconda made to be kept. XFS allows 12 characters.
keep_label() {
	echo "keep-$(printf %s "$1" | sha256sum | cut -c 1-7)"
}

cannot_keep() {
	fail "cannot keep $1: $2. Nothing was erased. To give up its contents, install once with \`keep: false\` on it"
}
