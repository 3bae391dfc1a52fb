# Changes to single runtimes, by name without the kserve- prefix. For example:
#
#   runtimes:
#     sklearnserver: {image: registry.example.com/sklearnserver:1.5}
#     paddleserver: {disabled: true}
runtimes: {}

# Whether runtimes whose image has no unprivileged uid name one. Null means that they do, except on
# OpenShift, which refuses a fixed uid and gives each pod one from its namespace's range.
fixedUser: null
