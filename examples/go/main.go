// An SQS handler that knows nothing of Backstop. Try it with the orders in the folder above.
package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"syscall"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
)

type order struct {
	Warehouse string `json:"warehouse"`
	Lines     []struct {
		Quantity int `json:"quantity"`
	} `json:"lines"`
}

// ValidationError says why an order can never be shipped.
type ValidationError struct{ Reason string }

func (e *ValidationError) Error() string { return e.Reason }

func ship(record events.SQSMessage) error {
	var order order
	if err := json.Unmarshal([]byte(record.Body), &order); err != nil {
		return err
	}
	for _, line := range order.Lines {
		if line.Quantity < 1 {
			return &ValidationError{"quantity must be at least 1"}
		}
	}
	deliveries, err := strconv.Atoi(record.Attributes["ApproximateReceiveCount"])
	if err != nil {
		return err
	}
	// A warehouse that is down for the first three deliveries.
	if order.Warehouse == "north" && deliveries <= 3 {
		return fmt.Errorf("dial tcp north.example.com:443: %w", syscall.ECONNREFUSED)
	}
	return nil
}

func handle(event events.SQSEvent) error {
	for _, record := range event.Records {
		if err := ship(record); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	lambda.Start(handle)
}
