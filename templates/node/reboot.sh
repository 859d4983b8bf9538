# shellcheck shell=sh
# A rollout's errand: a clean reboot. The head sets $ATTEMPT.

PATH=$PATH:/usr/sbin:/sbin
# A reboot that works may well end this command, and that is no failure.
said=$(reboot 2>&1)
status=$?
if [ "$status" -eq 0 ] || [ "$status" -gt 128 ]; then
	echo "errand $ATTEMPT running"
else
	echo "errand $ATTEMPT failed it cannot reboot: $(printf %s "$said" | LC_ALL=C tr -c ' -~' ' ')"
fi
