# One Redis and one PostgreSQL. For servers that fail over, take this file out of
# kustomization.yaml, and put their URLs into secrets/servers.env.
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: redis
          image: redis:7-alpine
          # With `always`, a power cut can't make the ledger forget that a write was sent.
          args: [redis-server, --port, "0", --tls-port, "6379", --tls-auth-clients, "no",
            --tls-cert-file, /etc/tls/server.pem, --tls-key-file, /etc/tls/server.key,
            --requirepass, $(REDIS_PASSWORD), --dir, /data,
            --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
          env:
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: servers, key: REDIS_PASSWORD}}}
          readinessProbe: {tcpSocket: {port: 6379}}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/tls}
      volumes:
        - {name: tls, secret: {secretName: tls}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 70, fsGroup: 70}
      containers:
        - name: postgres
          image: postgres:17-alpine
          args: [postgres, -c, ssl=on, -c, ssl_cert_file=/etc/tls/server.pem,
            -c, ssl_key_file=/etc/tls/server.key]
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: POSTGRES_USER, value: reach}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: servers, key: POSTGRES_PASSWORD}}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, reach]}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/tls}
      volumes:
        # Mode 0640: PostgreSQL refuses a key that everyone can read.
        - {name: tls, secret: {secretName: tls, defaultMode: 416}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
