# shellcheck shell=bash disable=SC2154
# What is proved. `init` runs this in the guest, from the share, once the cluster is up.

sweep=app.kubernetes.io/component=sweep
books() { curl --fail --silent http://127.0.0.1:8000/stats; }
calls_above() { (($(books | jq .calls) > $1)); }
# Two calls may have been in flight already.
goes_on() { eventually calls_above $(($(books | jq .calls) + 2)); }
uids() { kubectl get "$@" --output jsonpath='{..metadata.uid}'; }
job_is() { kubectl wait job --selector $sweep --for "condition=$1" --timeout "$2"; }
upgrade() { helm upgrade memsweep helm --reuse-values --wait --timeout 10m "$@"; }

# volume NAME SOURCE
volume() {
  mkdir -p "/volumes/$1"
  kubectl create --filename - <<END
apiVersion: v1
kind: PersistentVolume
metadata: { name: $1 }
spec:
  $2: { path: /volumes/$1 }
  storageClassName: $1
  capacity: { storage: 20Gi }
  accessModes: [ReadWriteOnce]
  nodeAffinity:
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/os, operator: Exists }] }] }
END
}

prepare() {
  # A provider under a private CA. Its replies are slow, so that every fault finds calls in flight.
  daemon python3 provider_sim.py --port 8000 --key right --latency-ms 5000
  daemon socat OPENSSL-LISTEN:8443,fork,verify=0,cert=/etc/node/tls.crt,key=/etc/node/tls.key TCP:127.0.0.1:8000
  kubectl create namespace lab
  kubectl label namespace lab pod-security.kubernetes.io/enforce=restricted
  kubectl create configmap provider-ca --from-file /etc/node/ca.crt
  kubectl create configmap sample --from-file sample/simple_test_set
  for key in right wrong; do kubectl create secret generic $key-key --from-literal SIM_API_KEY=$key; done
  volume store local
  # This kind ignores fsGroup.
  volume unwritable hostPath
  [[ $(kubectl run plain --image memsweep:old 2>&1) == *PodSecurity* ]]
}

has_hint() { [[ $(kubectl get pod bad-memsweep-coordinator-0 --output jsonpath='{..terminated.message}') == *fsGroup* ]]; }
unwritable_volume() {
  helm install bad helm --set image.tag=old,workers.default.enabled=false,coordinator.storage.className=unwritable
  eventually has_hint
  helm uninstall bad
}

install_with_a_wrong_key() {
  # Without --wait, so that the manual's command meets a pod that has not started.
  helm install memsweep helm --values values.yaml --set coordinator.storage.className=store \
    --set-file 'sweep.file=sweep.toml,sweep.files.notes\.py=notes.py'
  timeout 10m bash follow.sh >failed.log
  grep '"complete": false' failed.log
  job_is Failed 2m
  [[ $(kubectl get pod --selector $sweep --output jsonpath='{..containerStatuses..exitCode}') == 3 ]]
}

mend() {
  upgrade --set 'workers.default.secrets={right-key}'
  goes_on
}

delete_pods() {
  kubectl delete pod --selector "app.kubernetes.io/component in ($1)"
  # The Job's next pod takes longer, and is checked in the next step.
  eventually kubectl wait pod --selector app.kubernetes.io/component!=sweep --for condition=Ready
  goes_on
}

test_and_scrape() {
  helm test memsweep --logs >test.log
  grep bm25 test.log
  local metrics
  metrics=$(kubectl get service memsweep-metrics --output jsonpath='{.spec.clusterIP}')
  curl --fail --silent "http://$metrics:7071/metrics" | grep '^memsweep_calls_total.*"proof"'
  kubectl wait job --selector $sweep --for 'jsonpath={.status.ready}=1' --timeout 5m
}

new_image_and_user() {
  echo 'podSecurityContext: { runAsUser: 1000680000, runAsGroup: 0, fsGroup: 1000680000 }' >user.yaml
  upgrade --values user.yaml --set image.tag=new,workers.default.image.tag=new-runtimes,sweep.image.tag=new-runtimes
  [[ $(kubectl exec memsweep-coordinator-0 -- id -u) == 1000680000 ]]
  goes_on
}

running() { uids jobs && uids pod memsweep-coordinator-0; }
raise_the_ceiling() {
  local before
  before=$(running)
  books | jq --exit-status '.peak_in_flight <= 2'
  upgrade --set-string coordinator.ceilings=
  job_is Complete 10m
  books | jq --exit-status '.peak_in_flight > 2'
  [[ $(running) == "$before" ]]
}

check_the_books() {
  bash follow.sh | sed -n '/^{/,/^}/p' >report.json
  books | tee books.json
  # 18 sessions, 24 questions for each of 12 models, and one verdict on each question's one answer.
  jq --exit-status '.calls == 18 + 24 * 12 + 24 and .billed_again == 0' books.json
  jq --exit-status --slurpfile books books.json '
    def totals: { calls, input_tokens, output_tokens };
    .complete and (.cost | totals) == ($books[0] | totals) and .cost.lost_calls == 0' report.json
}

has_no_pods() { [[ $(kubectl get pods --output name 2>&1) == "" ]]; }
uninstall() {
  helm uninstall memsweep --wait
  eventually has_no_pods
  kubectl get persistentvolumeclaim store-memsweep-coordinator-0
}

step "Start a provider, and enforce restricted" prepare
step "Get a hint from a volume that cannot be written" unwritable_volume
step "Install with a wrong key, and follow the Job to exit 3" install_with_a_wrong_key
step "Mend the key with an upgrade" mend
step "Delete both workers" delete_pods worker
step "Delete the coordinator" delete_pods coordinator
step "Delete Redis and the Job's pod" delete_pods redis,sweep
step "Run helm test, and read the metrics" test_and_scrape
step "Upgrade to a new image and user id" new_image_and_user
step "Lift the ceiling with no restart, and finish" raise_the_ceiling
step "Check the provider's books" check_the_books
step "Uninstall" uninstall
