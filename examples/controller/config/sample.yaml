apiVersion: ovnleak.example.com/v1alpha1
kind: LeakedSubnet
metadata:
  name: web
spec:
  cidr: 10.0.1.0/24
  switch: blue
  router: r1
  gateways: [203.0.113.10]
