//! SQS, the embedded queue, and the driver that carries out Backstop's decisions.
