# Built from images/gateway, usually with your servers' packages in it. Required.
image: ""
imagePullSecrets: []

# The URL that clients are given, such as https://mcp.example.com/mcp. Required.
publicUrl: ""

# The text of mecha.toml, which is required, and of mecha.lock: --set-file config=mecha.toml.
# Together they must fit a ConfigMap, which holds 1 MiB. Running pods take a change in about a minute.
config: ""
lock: ""

# Names of Secrets. The key KEY of the Secret NAME is `{ file = "NAME/KEY" }` in mecha.toml.
secrets: []

# Set exactly one.
tls:
  # A Secret of type kubernetes.io/tls, with which the proxy serves port 443.
  secretName: ""
  # An ingress in front has TLS and sets X-Forwarded-For. The proxy serves port 80, to
  # networkPolicy.clients.
  terminatedByIngress: false

replicas: 3
# For each replica and all of its servers. docs/capacity.md has figures.
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 4Gi}

# Each change of the number of replicas makes some people reconnect.
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# How long a pod that is being replaced waits for its calls.
drainSeconds: 120
# How long the cluster's DNS caches an answer. The proxy finds replicas there, so an upgrade waits
# this long after each new one.
dnsTtlSeconds: 30
clusterDomain: cluster.local

homes:
  # A PersistentVolumeClaim for servers' private homes; ReadWriteMany for more than one node.
  # Without one, a home lasts as long as its pod.
  existingClaim: ""

# Lets each pod download packages at their first use. It then ignores those of the image.
fetchPackages: false

seccomp:
  # files/seccomp.json, as a path below the kubelet's seccomp directory on every node.
  # With "", the runtime's default is used, under which most runtimes cannot confine a server.
  profile: mecha/v1.json
  # A DaemonSet that puts it there. It mounts a directory of the node, so its namespace must have
  # the Pod Security level `privileged`.
  installer:
    enabled: false
    # By default, that of the release.
    namespace: ""
    kubeletDirectory: /var/lib/kubelet

# On nodes with AppArmor, a loaded profile that allows user namespaces, mount and pivot_root.
appArmorProfile: ""

proxy:
  # HAProxy 3.0 or later, with bash and coreutils.
  image: docker.io/library/haproxy:3.0
  replicas: 2
  maxConnections: 10000
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the proxy. If empty, all may.
  clients: []
  # Peers that may read /metrics on port 9090. If empty, none may.
  scrapers: []
  # What replicas may reach besides DNS: the OIDC issuer, remote servers and allowed hosts.
  egress:
    - ports: [{port: 443}]
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]

# Raises or lowers limits of `serve --http-limit`, such as {sessions: 4096}.
httpLimits: {}
# The gateway's variables, as in a container's `env`.
env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
