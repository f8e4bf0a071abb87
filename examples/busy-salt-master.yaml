# Ten volumes at once on one minion keep the Salt master busy, and it answers some calls with
# HTTP 500. holdfast asks again, and runs no job twice.
hosts:
  master: {salt: "http://127.0.0.1:8000", username: ops, password_file: ./salt.secret, eauth: pam}
volumes:
  data:
    count: 10
    minion: worker-3
    sparse_loop: {size: 64MiB}
    filesystem: ext4
