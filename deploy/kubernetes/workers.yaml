apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: apply}
    spec:
      backoffLimit: 10
      # Once it is gone, the next `kubectl apply` runs it again.
      ttlSecondsAfterFinished: 10
      template:
        spec:
          <<: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext:
              runAsNonRoot: true
              fsGroup: 10001
              seccompProfile: {type: RuntimeDefault}
            volumes:
              - {name: data, emptyDir: {}}
              - {name: tmp, emptyDir: {}}
              - {name: authority, secret: {secretName: authority}}
              - {name: project, secret: {secretName: project}}
          restartPolicy: Never
          containers:
            - &reach
              name: reach
              image: agent-reach
              args: [apply]
              env:
                - &nats
                  name: REACH_NATS_URL
                  valueFrom: {secretKeyRef: {name: servers, key: REACH_NATS_URL}}
                - &redis
                  name: REACH_REDIS_URL
                  valueFrom: {secretKeyRef: {name: servers, key: REACH_REDIS_URL}}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources: {requests: {cpu: 250m, memory: 256Mi}}
              volumeMounts:
                - &data {name: data, mountPath: /var/lib/reach}
                - &tmp {name: tmp, mountPath: /tmp}
                - &authority {name: authority, mountPath: /etc/reach}
                - {name: project, mountPath: /project/.env, subPath: project.env}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: executor}
    spec:
      # scaling.yaml sets the number of copies.
      selector: {matchLabels: {app: executor}}
      template:
        metadata: {labels: {app: executor}}
        spec:
          <<: *pod
          terminationGracePeriodSeconds: 40
          containers:
            - &worker
              <<: *reach
              args: [worker, executor, --pool, default, --grace, "30",
                --host, 0.0.0.0, --health-port, "8081"]
              startupProbe:
                httpGet: {path: /healthz, port: 8081}
                periodSeconds: 2
                failureThreshold: 60
              livenessProbe:
                httpGet: {path: /healthz, port: 8081}
                timeoutSeconds: 5
              readinessProbe:
                httpGet: {path: /readyz, port: 8081}
                periodSeconds: 2
                timeoutSeconds: 5

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: guard}
    spec:
      replicas: 2
      selector: {matchLabels: {app: guard}}
      template:
        metadata: {labels: {app: guard}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, guard, --host, 0.0.0.0, --health-port, "8081"]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: summarizer}
    spec:
      replicas: 2
      selector: {matchLabels: {app: summarizer}}
      template:
        metadata: {labels: {app: summarizer}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, summarizer, --host, 0.0.0.0, --health-port, "8081"]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: prober}
    spec:
      replicas: 2
      selector: {matchLabels: {app: prober}}
      template:
        metadata: {labels: {app: prober}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, prober, --host, 0.0.0.0, --health-port, "8081"]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: runner}
    spec:
      replicas: 1
      selector: {matchLabels: {app: runner}}
      template:
        metadata: {labels: {app: runner}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, runner, --host, 0.0.0.0, --health-port, "8081"]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: auditor}
    spec:
      replicas: 2
      selector: {matchLabels: {app: auditor}}
      template:
        metadata: {labels: {app: auditor}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, auditor, --host, 0.0.0.0, --health-port, "8081"]
              env:
                - *nats
                - *redis
                - name: REACH_DATABASE_URL
                  valueFrom: {secretKeyRef: {name: servers, key: REACH_DATABASE_URL}}
                - name: REACH_AUDIT_KEY
                  valueFrom: {secretKeyRef: {name: servers, key: REACH_AUDIT_KEY}}
              volumeMounts: [*data, *tmp, *authority]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: door}
    spec:
      replicas: 2
      selector: {matchLabels: {app: door}}
      template:
        metadata: {labels: {app: door}}
        spec:
          <<: *pod
          containers:
            - <<: *worker
              args: [worker, door, --host, 0.0.0.0, --health-port, "8081"]
              ports: [{containerPort: 8080}]
              volumeMounts: [*data, *tmp, *authority]
              # The Service goes on sending it requests for a moment.
              lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}

  - apiVersion: v1
    kind: Service
    metadata: {name: door}
    spec:
      selector: {app: door}
      ports: [{port: 8080}]
