<?xml version="1.0" encoding="UTF-8"?>
<!-- Debezium's embedded engine and its MongoDB connector, for the benchmark. Nothing is built. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>kyma-connect</groupId>
  <artifactId>peers</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <debezium.version>3.8.0.Final</debezium.version>
  </properties>

  <!-- Debezium's own POM names this repository. Nothing here needs it, so it is turned off. -->
  <repositories>
    <repository>
      <id>confluent</id>
      <url>file:///nonexistent</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
  </repositories>

  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-embedded</artifactId>
      <version>${debezium.version}</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-mongodb</artifactId>
      <version>${debezium.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
    </plugins>
  </build>
</project>
