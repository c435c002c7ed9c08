# Two API replicas. First: kubectl create secret generic lazaret-database --from-file=url=FILE
api:
  replicas: 2

database:
  postgresSecret: lazaret-database
