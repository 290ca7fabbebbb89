# Dumps a PostgreSQL database every night. The Secret postgres-login has PGHOST, PGUSER, PGPASSWORD and PGDATABASE.
# To recover, restore the backup into a PVC and run `pg_restore --dbname NAME database.dump` from there.
apiVersion: kopf.dev/v1
kind: BorgBackupSchedule
metadata:
  name: postgres
spec:
  destination: {name: main}
  passphraseSecretRef: {name: borg-passphrase}
  schedule: "0 3 * * *"
  keep: 7
  retention: {weekly: 4, monthly: 12}
  source:
    dump:
      image: postgres:17
      # Turn off pg_dump's compression: borg compresses too, and can deduplicate only uncompressed dumps.
      command: [pg_dump, --format=custom, --compress=0, --file=/dump/database.dump]
      envFrom:
        - secretRef: {name: postgres-login}
