# One container of the churn: takes all the memory that it was given, for $LIFE seconds, and keeps a journal.
# All containers append to one file, so its lines are in the order in which things happened.
note() {
  read -r now _ </proc/uptime
  echo "$now $POD $CONTAINER $*" >>/journal/lines
}
trap 'note end terminated; exit' TERM

set -- /dev/nvidia[0-9]
note start "${GPUSHARE_CARDS:-none=0}" "${GPUSHARE_MEMORY_MIB:-0}" $#
context_mib=100
for card in $(IFS=,; echo $GPUSHARE_CARDS); do
  { reason=$(CUDA_VISIBLE_DEVICES=${card%=*} hold $((${card#*=} - context_mib)) 2>&1) || note failed $? "$reason"; } &
done
sleep "$LIFE" &
wait $!
note end finished
