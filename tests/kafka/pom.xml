<?xml version="1.0" encoding="UTF-8"?>
<!-- The broker, Kafka Connect and the connector that the interop tests run. Nothing is built. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>kyma-connect</groupId>
  <artifactId>kafka-interop</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <kafka.version>4.4.0</kafka.version>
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
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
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
