apiVersion: v2
name: common
description: The templates that Basalt's charts share
type: library
version: 0.1.0
