apiVersion: v1
kind: Namespace
metadata:
  name: owners-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: manager
  namespace: owners-system
spec:
  replicas: 2
  selector:
    matchLabels:
      control-plane: controller-manager
  template:
    metadata:
      labels:
        control-plane: controller-manager
        syncgate.dev/inject: "true"
    spec:
      serviceAccountName: manager
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
      containers:
        - name: manager
          image: syncgate.dev/owners-manager:dev
          args: [--leader-elect]
          env:
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: webhook-server, containerPort: 9443}
            - {name: health, containerPort: 8081}
            - {name: sync-status, containerPort: 8082}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          volumeMounts:
            - {name: webhook-certs, mountPath: /tls, readOnly: true}
      volumes:
        - name: webhook-certs
          secret:
            secretName: webhook-server-cert
