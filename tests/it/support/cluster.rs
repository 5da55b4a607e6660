//! A real API server, scheduler and controller manager. There is no kubelet, so a test says how its pods fare.

use super::*;

const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/kubernetes/rbac.yaml");
const ADMIN: &str = "admin-token";

pub struct Cluster {
    pub url: String,
    /// For the account that the shipped RBAC is bound to.
    pub token: String,
    pub ca_file: String,
    client: reqwest::Client,
    _processes: Vec<Process>,
}

impl Stack {
    pub fn kubeconfig(&self, url: &str, ca_file: &str, token: &str) -> String {
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "a",
            "clusters": [{"name": "a", "cluster": {"server": url, "certificate-authority": ca_file}}],
            "users": [{"name": "a", "user": {"token": token}}], "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}]});
        self.write(&format!("kubeconfig-{}", free_port()), config.to_string())
    }

    pub async fn cluster(&self) -> Cluster {
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let run = |program: &str, arguments: &str| {
            assert!(self.command(program, arguments).output().unwrap().status.success(), "{program} {arguments}")
        };
        run("openssl", "genrsa -out accounts.key 2048");
        self.write("tokens.csv", format!("{ADMIN},admin,1,system:masters\n"));
        let etcd_arguments = format!(
            "--unsafe-no-fsync --listen-client-urls=http://127.0.0.1:{etcd} --advertise-client-urls=http://127.0.0.1:{etcd} --listen-peer-urls=http://127.0.0.1:{peer}"
        );
        let api_arguments = format!(
            "--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} --cert-dir=certs \
             --endpoint-reconciler-type=none --token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 \
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key --service-account-issuer=https://localhost \
             --disable-admission-plugins=TaintNodesByCondition"
        );
        let mut processes = vec![
            self.spawn(self.command("etcd", &etcd_arguments)),
            self.spawn(self.command("kube-apiserver", &api_arguments)),
        ];
        let (url, ca_file) =
            (format!("https://127.0.0.1:{port}"), self.path("certs/apiserver.crt").display().to_string());
        drop(client());
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        wait("the API server", async || send(client.get(format!("{url}/readyz")).bearer_auth(ADMIN)).await.0 == 200)
            .await;
        let admin = format!("--kubeconfig={}", self.kubeconfig(&url, &ca_file, ADMIN));
        for (program, own) in [
            ("kube-scheduler", ""),
            (
                "kube-controller-manager",
                "--controllers=*,-node-lifecycle-controller --kube-api-qps=500 --kube-api-burst=500",
            ),
        ] {
            processes.push(
                self.spawn(self.command(program, &format!("{admin} --secure-port=0 --leader-elect=false {own}"))),
            );
        }
        run("kubectl", &format!("{admin} --cache-dir=cache apply -f {RBAC}"));
        let mut cluster = Cluster { url, token: String::new(), ca_file, client, _processes: processes };
        let issued = cluster
            .create("api/v1/namespaces/default/serviceaccounts/inquest-investigator/token", json!({"spec": {}}))
            .await;
        cluster.token = text(&issued["status"]["token"]).into();
        cluster
    }
}

impl Cluster {
    pub fn config(&self) -> Value {
        json!({"sources": {"kubernetes": {"url": self.url, "bearer_token": self.token, "ca_file": self.ca_file}}})
    }

    async fn call(&self, method: reqwest::Method, path: &str, body: Value) -> Value {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            self.client.request(method, format!("{}/{path}", self.url)).bearer_auth(ADMIN).header("content-type", kind);
        let (status, reply) = send(if body.is_null() { request } else { request.body(body.to_string()) }).await;
        assert!((200..300).contains(&status), "{path}: {reply}");
        reply
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.call(reqwest::Method::POST, path, object).await
    }

    pub async fn patch(&self, path: &str, change: Value) {
        self.call(reqwest::Method::PATCH, path, change).await;
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        items(&self.call(reqwest::Method::GET, path, Value::Null).await["items"]).into()
    }

    pub async fn add_node(&self, name: &str, spec: Value) {
        let size = json!({"cpu": "4", "memory": "8Gi", "pods": "10000"});
        let status =
            json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
        self.create("api/v1/nodes", json!({"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}, "spec": spec, "status": status})).await;
    }

    /// Once its pods can be created.
    pub async fn add_namespace(&self, name: &str) {
        self.create("api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        wait("its service account", async || {
            !self.list(&format!("api/v1/namespaces/{name}/serviceaccounts")).await.is_empty()
        })
        .await;
    }

    /// A Deployment and a Service on port 80. `pod` and `container` change its template.
    pub async fn deploy(&self, namespace: &str, name: &str, pod: &Value, container: &Value) {
        let container = merged(&[
            &json!({"name": "app", "image": "example.com/app:1", "ports": [{"containerPort": 8080}]}),
            container,
        ]);
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": merged(&[&json!({"containers": [container]}), pod])});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        self.create(
            &format!("apis/apps/v1/namespaces/{namespace}/deployments"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
        let spec = json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]});
        self.create(
            &format!("api/v1/namespaces/{namespace}/services"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
    }

    /// Reports a workload's pod as a kubelet would, once it has a node. Returns the pod.
    pub async fn run(&self, namespace: &str, name: &str, container: Value) -> Value {
        let pods = format!("api/v1/namespaces/{namespace}/pods");
        let placed = async || {
            self.list(&format!("{pods}?labelSelector=app%3D{name}"))
                .await
                .into_iter()
                .find(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending")
        };
        let (pod, mut status) = (
            until("a pod on a node", placed).await,
            json!({"name": "app", "image": "", "imageID": "", "ready": container.is_null(), "restartCount": 0}),
        );
        status = merged(&[&status, &if container.is_null() { json!({"state": {"running": {}}}) } else { container }]);
        let ready = json!({"type": "Ready", "status": if status["ready"] == true { "True" } else { "False" }});
        let status = json!({"phase": "Running", "conditions": [ready], "containerStatuses": [status]});
        self.patch(&format!("{pods}/{}/status", text(&pod["metadata"]["name"])), json!({"status": status})).await;
        pod
    }

    pub async fn warn(&self, pod: &Value, reason: &str, message: &str) {
        let (namespace, now) = (text(&pod["metadata"]["namespace"]), inquest::domain::Time::from_secs(now()));
        let about = json!({"kind": "Pod", "namespace": namespace, "name": pod["metadata"]["name"]});
        let event = json!({"metadata": {"generateName": "a"}, "involvedObject": about, "type": "Warning", "reason": reason, "message": message, "count": 9, "firstTimestamp": now, "lastTimestamp": now});
        self.create(&format!("api/v1/namespaces/{namespace}/events"), event).await;
    }
}
