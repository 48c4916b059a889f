# Made the logs in this folder, with HTCondor 23.9 and a pool of twelve slots.
job() {
    name=$1
    shift
    printf '%s\n' should_transfer_files=YES transfer_executable=false executable=/bin/sh \
        request_memory=64 "log=$name.log" "output=$name.out" "$@" queue | condor_submit -terse -
}
echo hi > in.txt
job ok "arguments=\"-c 'echo a; echo bb > r.txt'\"" transfer_input_files=in.txt \
    submit_event_notes=note1 submit_event_user_notes=note2
job sig "arguments=\"-c 'kill -9 \$\$'\"" submit_event_user_notes=only
job retry "arguments=\"-c 'echo x; exit 3'\"" max_retries=1
job subheld hold=true
for name in hold rm vac; do job $name "arguments=\"-c 'sleep 100'\""; done
job missing "arguments=\"-c true\"" transfer_output_files=nope
job exithold "arguments=\"-c true\"" on_exit_hold=true
job noexe executable=/nope
until [ "$(cat hold.log rm.log vac.log | grep -c ^001)" = 3 ]; do sleep 1; done
sleep 2
condor_suspend 7; sleep 3; condor_continue 7; sleep 2
condor_hold 5; condor_rm 6 4; condor_vacate_job 7; sleep 4
condor_release 5; condor_rm 5
