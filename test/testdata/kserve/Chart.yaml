# A stand-in for KServe's three charts. The release's name says which.
apiVersion: v2
name: kserve
version: 0.18.0
