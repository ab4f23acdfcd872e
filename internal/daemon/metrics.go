package daemon

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/version"
)

// metrics has no label that a client chooses freely, such as a dataset's name.
type metrics struct {
	registry       *prometheus.Registry
	calls          *prometheus.CounterVec
	damage         prometheus.Counter
	seconds        *prometheus.HistogramVec
	sent, received *prometheus.CounterVec
}

func newMetrics(d *Daemon) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	gauge := func(name, help string, value func() float64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}

	add.NewGauge(prometheus.GaugeOpts{
		Name: "flightd_info", Help: "The release, and the kind of memory that holds the data.",
		ConstLabels: prometheus.Labels{"version": version.Current, "memory": d.server.Dir.Kind().String()},
	}).Set(1)
	gauge("flightd_calls_in_progress", "Calls being served.", func() float64 { return float64(d.server.Service.Calls()) })
	gauge("flightd_mappings", "Files and scratch areas that are mapped.", func() float64 {
		mappings, _ := pmem.Live()
		return float64(mappings)
	})
	gauge("flightd_mapped_bytes", "The size of those mappings.", func() float64 {
		_, bytes := pmem.Live()
		return float64(bytes)
	})
	gauge("flightd_writable", "0 once a failed sync has made the server refuse writes.", func() float64 {
		if d.server.Dir.Err() != nil {
			return 0
		}
		return 1
	})
	if d.node != nil {
		addClusterGauges(gauge, d.node)
	}
	return &metrics{
		registry: registry,
		damage:   add.NewCounter(prometheus.CounterOpts{Name: "flightd_scrub_damage_total", Help: "Damaged files and shards that the scrub has met."}),
		calls:    counter("flightd_calls_total", "Finished calls.", "method", "op", "code"),
		sent:     counter("flightd_sent_bytes_total", "Bytes of batches that finished calls sent.", "op"),
		received: counter("flightd_received_bytes_total", "Bytes of batches that finished calls received.", "op"),
		seconds: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "flightd_call_seconds", Help: "The duration of finished calls.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 12),
		}, []string{"method", "op"}),
	}
}

func (m *metrics) observe(o service.Outcome) {
	m.calls.WithLabelValues(o.Method, o.Op, o.Code.String()).Inc()
	m.seconds.WithLabelValues(o.Method, o.Op).Observe(o.Duration.Seconds())
	m.sent.WithLabelValues(o.Op).Add(float64(o.Sent))
	m.received.WithLabelValues(o.Op).Add(float64(o.Received))
}

func (d *Daemon) serveMetrics() (net.Addr, error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", d.serveHealth)
	mux.Handle("/debug/pprof/", loopbackOnly(pprof.Index))
	mux.Handle("/debug/pprof/profile", loopbackOnly(pprof.Profile))
	mux.Handle("/debug/pprof/symbol", loopbackOnly(pprof.Symbol))
	mux.Handle("/debug/pprof/trace", loopbackOnly(pprof.Trace))

	listener, err := net.Listen("tcp", d.config.Metrics)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: connectTimeout}
	d.onClose(server.Close)
	go func() { d.fail(server.Serve(listener)) }()
	return listener.Addr(), nil
}

// serveHealth is gRPC's health check for probes that cannot speak it over TLS.
func (d *Daemon) serveHealth(w http.ResponseWriter, r *http.Request) {
	reply, _ := d.health.Check(r.Context(), &grpc_health_v1.HealthCheckRequest{}) // an error reads as UNKNOWN
	if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = fmt.Fprintln(w, reply.GetStatus())
}

// loopbackOnly lets the address be opened to a scraper, without letting the
// network slow the server with profiles.
func loopbackOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if from, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !from.Addr().IsLoopback() {
			http.Error(w, "profiles are served only to this machine", http.StatusForbidden)
			return
		}
		next(w, r)
	}
}
