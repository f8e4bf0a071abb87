# The ports are those of a network namespace that the test has to itself.
log: {stdout: true, level: error}
persistence:
  defaultStore: runs
  visibilityStore: visibility
  numHistoryShards: 2
  datastores:
    runs:
      sql: {pluginName: postgres12, databaseName: temporal, connectAddr: "127.0.0.1:5432", connectProtocol: tcp, user: postgres, maxConns: 10}
    visibility:
      sql: {pluginName: postgres12, databaseName: temporal_visibility, connectAddr: "127.0.0.1:5432", connectProtocol: tcp, user: postgres, maxConns: 4}
global:
  membership: {broadcastAddress: 127.0.0.1}
services:
  frontend: {rpc: {grpcPort: 7233, membershipPort: 6933, bindOnLocalHost: true}}
  history: {rpc: {grpcPort: 7234, membershipPort: 6934, bindOnLocalHost: true}}
  matching: {rpc: {grpcPort: 7235, membershipPort: 6935, bindOnLocalHost: true}}
  worker: {rpc: {grpcPort: 7239, membershipPort: 6939, bindOnLocalHost: true}}
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: test
  currentClusterName: test
  clusterInformation:
    test: {enabled: true, initialFailoverVersion: 1, rpcAddress: "127.0.0.1:7233"}
dynamicConfigClient: {filepath: settings.yaml, pollInterval: 60s}
