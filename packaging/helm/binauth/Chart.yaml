apiVersion: v2
name: binauth
description: Nodes and their containers run only the code that you have allowed
version: 0.1.0
appVersion: "0.1.0"
