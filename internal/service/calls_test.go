package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightd/flightd/internal/gen/flight"
)

func TestAStalledJoinGivesItsMemoryToOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDirectServer(t, 2) // which any join fills
		const join = `{"op":"array.join","left":{"name":"a"},"right":{"name":"a"},"fn":"add"}`
		ended := make(chan error, 1)
		go func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			messages := 0
			deaf := &fakeStream{ctx: ctx, sent: func(any) {
				if messages++; messages > 1 {
					<-ctx.Done()
				}
			}}
			ended <- s.DoGet(&flight.Ticket{Ticket: []byte(join)}, typedStream[flight.FlightData]{deaf})
		}()
		if time.Sleep(10 * time.Minute); len(ended) > 0 {
			t.Fatalf("the call ended while nobody was waiting: %v", <-ended)
		}
		if err := s.DoGet(&flight.Ticket{Ticket: []byte(join)}, typedStream[flight.FlightData]{&fakeStream{ctx: within(t, time.Minute)}}); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "others were waiting for its memory") {
			t.Error(err)
		}
	})
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestASlowReaderGivesItsMemoryToAJoinThatHasWaitedLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDirectServer(t, 2)
		if !s.try(`{"op":"array.create","name":"large","dtype":"int64","shape":[4096,4096],"chunks":[256,256],"fill":1}`) {
			t.Fatal("no array")
		}
		join := func(name string, stream *fakeStream) error {
			ticket := fmt.Sprintf(`{"op":"array.join","left":{"name":%q},"right":{"name":%[1]q},"fn":"add"}`, name)
			return s.DoGet(&flight.Ticket{Ticket: []byte(ticket)}, typedStream[flight.FlightData]{stream})
		}
		ended := make(chan error, 1)
		go func() {
			ended <- join("large", &fakeStream{ctx: t.Context(), sent: func(any) { time.Sleep(2 * time.Second) }})
		}()
		time.Sleep(5 * time.Second)
		if err := join("a", &fakeStream{ctx: within(t, 20*time.Second)}); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "others were waiting for its memory") {
			t.Error(err)
		}
	})
}
