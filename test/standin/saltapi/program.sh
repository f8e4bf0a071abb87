#!/bin/sh
# Stands before each watched program on a stand-in machine: it logs the command,
# applies the test's faults and runs the real program. It also plays udev, which
# links a device by its file system's UUID some time after the device changes.
controls=/run/standin
PATH=${PATH#*:}
program=${0##*/}
command="$program $*"
echo "$command" >>$controls/log

listed() {
  [ -s "$controls/$1" ] || return 1
  while IFS= read -r prefix; do
    case $command in "$prefix"*) return 0 ;; esac
  done <"$controls/$1"
  return 1
}

while listed held; do sleep 0.1; done
if listed broken; then
  echo "$program: Input/output error" >&2
  exit 1
fi

case $command in
"udevadm trigger "*)
  for device; do :; done
  delay=$(cat $controls/delay)
  link() { uuid=$(blkid -p -o value -s UUID "$device") && ln -sfn "$device" "/dev/disk/by-uuid/$uuid"; }
  case $delay in
  never) ;;
  0) link ;;
  *) (sleep "$delay" && link) </dev/null >/dev/null 2>&1 & ;;
  esac
  exit 0
  ;;
"udevadm "*) exit 2 ;;
"losetup --detach "*) find /dev/disk/by-uuid -lname "$2" -delete ;;
esac
exec "$program" "$@"
