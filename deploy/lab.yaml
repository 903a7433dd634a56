# The config of keirin-lab.service. After a change, run `systemctl restart keirin-lab`; tasks go on.
multi_user:
  admins: [sudo]    # Unix groups
