# shellcheck shell=sh
# Starts a one-node cluster in a guest that has the `kubernetes` fixture, and the packages of
# containerd and runc, in /share. It has no network, so pods use the host's.
for deb in /share/debs/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink --directory /
done
cp /share/bin/* /usr/local/bin
busybox ip address add 10.0.0.1/32 dev lo

mkdir -p /etc/kubernetes /etc/containerd /root/.kube
cd /etc/kubernetes || exit
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cluster \
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null
openssl pkey -in key.pem -pubout -out public.pem
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens.csv
cat >/root/.kube/config <<EOF
apiVersion: v1
kind: Config
clusters: [{name: a, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $PWD/cert.pem}}]
users: [{name: a, user: {token: "$token"}}]
contexts: [{name: a, context: {cluster: a, user: a}}]
current-context: a
EOF
cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $PWD/cert.pem
tlsPrivateKeyFile: $PWD/key.pem
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
syncFrequency: 10s
runtimeRequestTimeout: 10m
EOF
cat >/etc/containerd/config.toml <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
EOF

# Collecting garbage is slow to emulate.
start() {
    systemd-run --quiet --unit="cluster-$1" --property=Restart=always --property=Delegate=yes \
        --property=StartLimitIntervalSec=0 --setenv=GOGC=200 "$@"
}
start etcd --data-dir=/run/etcd --heartbeat-interval=1000 --election-timeout=5000
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.0.0.1 \
    --service-cluster-ip-range=10.1.0.0/24 --tls-cert-file="$PWD/cert.pem" \
    --tls-private-key-file="$PWD/key.pem" --token-auth-file="$PWD/tokens.csv" \
    --service-account-issuer=cluster --service-account-key-file="$PWD/public.pem" \
    --service-account-signing-key-file="$PWD/key.pem" --allow-privileged \
    --enable-priority-and-fairness=false --watch-cache=false \
    --disable-admission-plugins=ServiceAccount --kubelet-preferred-address-types=InternalIP
start containerd
until ctr version >/dev/null 2>&1; do sleep 2; done
for image in pause app other; do
    ctr --namespace=k8s.io images import "/share/$image.tar"
done
until curl --silent --fail --output /dev/null --cacert cert.pem \
    --header "Authorization: Bearer $token" https://127.0.0.1:6443/readyz; do sleep 5; done
client=--kubeconfig=/root/.kube/config
start kubelet $client --config="$PWD/kubelet.yaml" --node-ip=10.0.0.1 --housekeeping-interval=5m
start kube-controller-manager $client --controllers=daemonset,resourcequota --leader-elect=false --secure-port=0
start kube-scheduler $client --leader-elect=false --secure-port=0
