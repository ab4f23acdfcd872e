<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>flightd.bench</groupId>
  <artifactId>hyperball</artifactId>
  <version>0</version>
  <description>Times WebGraph's HyperBall, the peer of hll.anf.</description>

  <properties>
    <maven.compiler.release>25</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>it.unimi.dsi</groupId>
      <artifactId>webgraph</artifactId>
      <version>3.6.12</version>
    </dependency>
  </dependencies>
</project>
