apiVersion: v2
name: borg-operator
description: Hosts BorgBackup repositories on Kubernetes
version: 0.2.0
appVersion: 0.2.0
