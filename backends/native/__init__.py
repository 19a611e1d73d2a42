"""The native backend: runs a function in CPU form as code that TVM generates. Importing it imports TVM."""
