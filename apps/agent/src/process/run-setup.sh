# Sources a pod's setup script and becomes its command, so that what the script exports reaches the command.
# bash, with the arguments: pod folder, path of env, launch script to wait for or '', command...
# The pod's user cannot write in that folder, so the wrapper opens two files: `environment` as 8, `setup.steps` as 9.

readonly MUSTER_SETUP_FOLDER=$1 MUSTER_SETUP_ENV=$2 MUSTER_SETUP_LAUNCH=$3
readonly -a MUSTER_SETUP_COMMAND=("${@:4}")
# Out of the way of the script's own descriptors.
exec {MUSTER_SETUP_EXPORTS}>&8 {MUSTER_SETUP_STEPS}>&9 8>&- 9>&-
# Vendors' scripts take any arguments as their own.
set --

# Even `exit 0` is a failure here, since the command has not run.
trap '{ status=$?; set +xv; } 2>/dev/null; echo "muster: setup ended with status $status; the command was not started" >&2; exit $((status ? status : 1))' EXIT
source "$MUSTER_SETUP_FOLDER/setup.sh"
# Tested apart from the line above, where a test would switch off the script's own `set -e`. Its `set -x` ends here.
{ MUSTER_SETUP_STATUS=$?; set +xv; } 2>/dev/null
[[ $MUSTER_SETUP_STATUS == 0 ]] || exit "$MUSTER_SETUP_STATUS"
unset MUSTER_SETUP_STATUS
trap - EXIT

# For readiness checks.
"$MUSTER_SETUP_ENV" -0 >&"$MUSTER_SETUP_EXPORTS"
if [[ $MUSTER_SETUP_LAUNCH ]]; then
  [[ -e $MUSTER_SETUP_LAUNCH ]] || printf w >&"$MUSTER_SETUP_STEPS"
  muster_await "$MUSTER_SETUP_FOLDER/wake.fifo" "$MUSTER_SETUP_LAUNCH"
fi
printf s >&"$MUSTER_SETUP_STEPS"
exec {MUSTER_SETUP_EXPORTS}>&- {MUSTER_SETUP_STEPS}>&-
if [[ $MUSTER_SETUP_LAUNCH ]]; then source "$MUSTER_SETUP_LAUNCH"; fi
exec -- "${MUSTER_SETUP_COMMAND[@]}"
