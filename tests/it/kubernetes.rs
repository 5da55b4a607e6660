//! The Kubernetes source and its checks, on a real control plane and with the shipped RBAC.

use crate::support::{cluster::Cluster, *};

/// One namespace, in which `web` calls `cart`.
struct Shop<'a> {
    stack: &'a Stack,
    cluster: &'a Cluster,
    name: String,
}

impl<'a> Shop<'a> {
    async fn open(stack: &'a Stack, cluster: &'a Cluster, address: &str) -> Self {
        let name = format!("shop-{}", free_port());
        cluster.add_namespace(&name).await;
        let env = json!([{"name": "CART_ADDR", "value": address}, {"name": "OPTIONAL_ADDR", "value": "assistant:80"}, {"name": "DB_PASSWORD", "value": "hunter2"}]);
        cluster.deploy(&name, "web", &json!({"nodeName": "worker-1"}), &json!({"env": env})).await;
        cluster.run(&name, "web", Value::Null).await;
        Self { stack, cluster, name }
    }

    async fn with_cart(stack: &'a Stack, cluster: &'a Cluster, address: &str) -> Self {
        let shop = Self::open(stack, cluster, address).await;
        cluster.deploy(&shop.name, "cart", &json!({"nodeName": "worker-2"}), &json!({})).await;
        cluster.run(&shop.name, "cart", Value::Null).await;
        shop
    }

    fn path(&self, api: &str, rest: &str) -> String {
        format!("{api}/namespaces/{}/{rest}", self.name)
    }

    async fn report(&self, settings: &Value) -> Value {
        let arguments = ["investigate", "--service", "web", "--namespace", &self.name, "--json"];
        let (code, output) = self.stack.cli(&self.stack.config(settings), &arguments).await;
        assert!(code == 0 && !output.contains("hunter2"), "{output}");
        output.lines().next().unwrap().parse().unwrap()
    }

    /// The controllers take a moment, so it asks until the headline says so.
    async fn says(&self, target: &str, why: &str) -> Value {
        let started = std::time::Instant::now();
        loop {
            let report = self.report(&self.cluster.config()).await;
            let headline = text(&report["root_cause"]);
            if headline.starts_with(&format!("{target} is the likeliest cause")) && headline.contains(why) {
                assert_eq!(report["gaps"], json!([]));
                return report;
            }
            assert!(
                started.elapsed().as_secs() < 40,
                "expected {target}: {why}, and got {headline} {}",
                report["gaps"]
            );
        }
    }
}

async fn pods_that_find_no_node(stack: &Stack, cluster: &Cluster) {
    let on = |node: &str| json!({"nodeSelector": {"kubernetes.io/hostname": node}});
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}});
    for (pod, container, why) in [
        (
            json!({}),
            json!({"resources": {"requests": {"cpu": "16"}}}),
            "It asks for 16 CPUs, and the largest node has 4",
        ),
        (on("nowhere"), json!({}), "no node has the labels of its nodeSelector, kubernetes.io/hostname=nowhere"),
        (affinity, json!({}), "no node meets its node affinity, disk In [ssd]"),
        (on("cordoned"), json!({}), "the nodes that it fits are cordoned: cordoned"),
        (on("tainted"), json!({}), "the taint gpu=true:NoSchedule, which it does not tolerate"),
        (json!({"serviceAccountName": "gone"}), json!({}), "the service account gone does not exist"),
        (
            json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]}),
            json!({}),
            "its claim data does not exist",
        ),
    ] {
        let shop = Shop::open(stack, cluster, "cart:80").await;
        cluster.deploy(&shop.name, "cart", &pod, &container).await;
        let report = shop.says("cart", why).await;
        assert!(
            text(&report["suggested_actions"][0]["command"]).starts_with(&format!("kubectl -n {} ", shop.name)),
            "{report}"
        );
    }
}

async fn a_quota_and_a_claim(stack: &Stack, cluster: &Cluster) {
    let shop = Shop::open(stack, cluster, "cart:80").await;
    cluster
        .create(
            &shop.path("api/v1", "resourcequotas"),
            json!({"metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}}),
        )
        .await;
    wait("the quota to count", async || {
        cluster.list(&shop.path("api/v1", "resourcequotas")).await[0]["status"]["used"]["pods"] == "1"
    })
    .await;
    cluster.deploy(&shop.name, "cart", &json!({}), &json!({})).await;
    shop.says("cart", "quota on pods (few) is used up, with 1 of 1").await;

    let (shop, modes) = (Shop::open(stack, cluster, "cart:80").await, ["ReadWriteOnce"]);
    let volume = json!({"capacity": {"storage": "1Gi"}, "accessModes": modes, "hostPath": {"path": "/a"}});
    cluster.create("api/v1/persistentvolumes", json!({"metadata": {"name": "small"}, "spec": volume})).await;
    let claim = json!({"accessModes": modes, "resources": {"requests": {"storage": "5Gi"}}});
    cluster
        .create(&shop.path("api/v1", "persistentvolumeclaims"), json!({"metadata": {"name": "data"}, "spec": claim}))
        .await;
    cluster
        .deploy(
            &shop.name,
            "cart",
            &json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]}),
            &json!({}),
        )
        .await;
    shop.says("cart", "asks for 5Gi, but the volume small has a capacity of 1Gi").await;
}

async fn calls_that_cannot_arrive(stack: &Stack, cluster: &Cluster) {
    for (api, object, spec, why) in [
        ("api/v1", "services/cart", json!({"selector": {"app": "kart"}}), "selects app=kart, which matches no pod"),
        (
            "api/v1",
            "services/cart",
            json!({"ports": [{"port": 80, "targetPort": 9090}]}),
            "targetPort 9090, and the container listens on 8080",
        ),
        ("apis/apps/v1", "deployments/cart", json!({"replicas": 0}), "it is scaled to zero replicas"),
    ] {
        let shop = Shop::with_cart(stack, cluster, "cart:80").await;
        cluster.patch(&shop.path(api, object), json!({"spec": spec})).await;
        shop.says("cart", why).await;
    }
    Shop::with_cart(stack, cluster, "http://cart:81/api").await.says("web", "CART_ADDR has the wrong port").await;
    let shop = Shop::with_cart(stack, cluster, "cart:80").await;
    let policy = json!({"metadata": {"name": "closed"}, "spec": {"podSelector": {"matchLabels": {"app": "cart"}}, "policyTypes": ["Ingress"]}});
    cluster.create(&shop.path("apis/networking.k8s.io/v1", "networkpolicies"), policy).await;
    shop.says("cart", "the NetworkPolicy closed blocks the calls from web to cart").await;
}

/// The statuses and warnings are in the kubelet's words, and written by the test.
async fn containers_that_fail(stack: &Stack, cluster: &Cluster) {
    let waiting = |reason: &str, message: &str| json!({"state": {"waiting": {"reason": reason, "message": message}}});
    let ended = |reason: &str, code: i32| {
        merged(&[
            &waiting("CrashLoopBackOff", ""),
            &json!({"restartCount": 4, "lastState": {"terminated": {"reason": reason, "exitCode": code}}}),
        ])
    };
    let probe = json!({"livenessProbe": {"httpGet": {"port": 9090}}});
    for (container, status, warning, why) in [
        (
            json!({}),
            waiting("ErrImagePull", "rpc error: code = NotFound desc = not found"),
            "",
            "example.com/app:1 can't be pulled: that name or tag does not exist",
        ),
        (json!({}), waiting("CreateContainerConfigError", r#"secret "db" not found"#), "", r#"secret "db" not found"#),
        (
            json!({"resources": {"limits": {"memory": "64Mi"}}}),
            ended("OOMKilled", 137),
            "",
            "OOM-killed at its memory limit of 64Mi",
        ),
        (
            probe,
            ended("Error", 143),
            "Liveness probe failed: connection refused",
            "liveness probe asks port 9090, and the container listens on 8080",
        ),
    ] {
        let shop = Shop::open(stack, cluster, "cart:80").await;
        cluster.deploy(&shop.name, "cart", &json!({"nodeName": "worker-2"}), &container).await;
        cluster.warn(&cluster.run(&shop.name, "cart", status).await, "Unhealthy", warning).await;
        shop.says("cart", why).await;
    }
}

async fn a_rollout_says_what_differs(stack: &Stack, cluster: &Cluster) {
    let shop = Shop::with_cart(stack, cluster, "cart:80").await;
    let container = json!({"name": "app", "image": "example.com/app:2", "ports": [{"containerPort": 8080}]});
    cluster
        .patch(
            &shop.path("apis/apps/v1", "deployments/cart"),
            json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
        )
        .await;
    let crashed = json!({"restartCount": 3, "state": {"terminated": {"reason": "Error", "exitCode": 1, "message": "no such flag"}}});
    cluster.run(&shop.name, "cart", crashed).await;
    shop.says("cart", r#"exit code 1: "no such flag", after Rollout: "image app:1 → app:2""#).await;
}

async fn a_healthy_shop_blames_nobody_until_its_node_fails(stack: &Stack, cluster: &Cluster) {
    let shop = Shop::with_cart(stack, cluster, "cart:80").await;
    let pods = cluster.list(&shop.path("api/v1", "pods")).await;
    cluster.warn(&pods[0], "Unhealthy", "Readiness probe failed: connection refused").await;
    let healthy = shop.report(&cluster.config()).await;
    assert_eq!(
        (&healthy["inconclusive"], &healthy["suspects"], &healthy["gaps"]),
        (&json!(true), &json!([]), &json!([]))
    );

    let asked = [
        ("list_objects", json!({"kind": "Pod"})),
        ("describe_object", json!({"kind": "deploy", "name": "web"})),
        ("list_warnings", json!({})),
        ("list_objects", json!({"kind": "secrets"})),
    ];
    let model = Model::playing(
        asked.into_iter().map(|(name, arguments)| call(name, arguments)).chain([say("Done.")]).collect(),
        json!(null),
    )
    .await;
    let inquest = stack.start("serve", &[&cluster.config(), &model.config()]).await;
    let results = inquest
        .results(
            &inquest.investigate(json!({"rule": "Slow", "service": "web", "labels": {"namespace": shop.name}})).await,
        )
        .await;
    let expected = ["Running worker-2", "DB_PASSWORD,value:[redacted:", "9× cart-", "kind is one of"];
    assert!(results[1..].iter().zip(expected).all(|(result, part)| result.contains(part)), "{results:#?}");

    let silent =
        json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": inquest::domain::Time::from_secs(now())});
    cluster.patch("api/v1/nodes/worker-2/status", json!({"status": {"conditions": [silent]}})).await;
    shop.says("worker-2", "kubelet has stopped reporting").await;
}

async fn a_kubeconfig_will_do_and_a_forbidden_kind_is_a_gap(stack: &Stack, cluster: &Cluster) {
    let shop = Shop::open(stack, cluster, "cart:80").await;
    cluster.deploy(&shop.name, "cart", &json!({"serviceAccountName": "gone"}), &json!({})).await;
    shop.says("cart", "service account").await;
    let rules =
        json!([{"apiGroups": ["", "apps"], "resources": ["pods", "services", "deployments"], "verbs": ["list"]}]);
    cluster.patch("apis/rbac.authorization.k8s.io/v1/clusterroles/inquest-reader", json!({"rules": rules})).await;
    let arguments =
        format!("--config {} investigate --service {}/web", stack.write("own.toml", "[sources.kubernetes]"), shop.name);
    let output = stack
        .command(BINARY, &arguments)
        .env("KUBECONFIG", stack.kubeconfig(&cluster.url, &cluster.ca_file, &cluster.token))
        .output()
        .unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.contains("the service account gone does not exist")
            && output.contains("it may not read daemonsets, events, jobs"),
        "{output}"
    );
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn each_fault_is_explained_with_no_prometheus() {
    let stack = Stack::new().await;
    let cluster = stack.cluster().await;
    let taints = json!({"taints": [{"key": "gpu", "value": "true", "effect": "NoSchedule"}]});
    for (name, spec) in [
        ("worker-1", json!({})),
        ("worker-2", json!({})),
        ("cordoned", json!({"unschedulable": true})),
        ("tainted", taints),
    ] {
        cluster.add_node(name, spec).await;
    }
    pods_that_find_no_node(&stack, &cluster).await;
    a_quota_and_a_claim(&stack, &cluster).await;
    calls_that_cannot_arrive(&stack, &cluster).await;
    containers_that_fail(&stack, &cluster).await;
    a_rollout_says_what_differs(&stack, &cluster).await;
    a_healthy_shop_blames_nobody_until_its_node_fails(&stack, &cluster).await;
    a_kubeconfig_will_do_and_a_forbidden_kind_is_a_gap(&stack, &cluster).await;
}
