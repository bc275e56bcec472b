image:
  # Push the image to your registry, and name it here.
  repository: localhost/binauth
  # The chart's appVersion by default.
  tag: ""
imagePullSecrets: []

# Who may sign bundles, as PEM: --set-file signers=fleet.pem
signers: ""
# The bundle, of up to 1 MiB: --set-file bundle=bundle.gz
bundle: ""
# Or a URL to poll for it.
bundleSource: ""

# Which images run: any, signed or enrolled.
images: enrolled
# The same for single namespaces, such as {dev: any, shop: signed}.
namespaces: {}
# Tables of [[signed_images]], with `key` or `trust_root` as text.
signedImages: []
# Further settings, as in config.toml.
settings: {}

nodeSelector: {}
tolerations:
  - operator: Exists
resources:
  requests: {cpu: 20m, memory: 64Mi}
