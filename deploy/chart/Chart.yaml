apiVersion: v2
name: borg-operator
description: Hosts BorgBackup repositories on Kubernetes
version: 0.1.0
appVersion: 0.1.0
