<?xml version="1.0" encoding="UTF-8"?>
<!-- Spring AMQP, for the tests and the benchmark. scripts/install-rabbitmq copies its jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>backstop</groupId>
  <artifactId>rabbitmq-tests</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.springframework.amqp</groupId>
      <artifactId>spring-rabbit</artifactId>
      <version>4.0.1</version>
    </dependency>
    <dependency>
      <groupId>tools.jackson.core</groupId>
      <artifactId>jackson-databind</artifactId>
      <version>3.0.3</version>
    </dependency>
  </dependencies>
</project>
