// Package metrics adds the prometheus metrics exporter to Benthos.
package metrics

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

func newPrometheusSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Serves metrics for Prometheus at `/metrics`, on the listener of the `http` section.").
		Description("A timer, whose name ends in `_ns` in Benthos, is a histogram whose name ends in `_seconds`.").
		Field(service.NewObjectField("").Default(map[string]any{}))
}

func init() {
	compat.RegisterIfAbsent("prometheus", newPrometheusSpec(), service.MetricsExporterConstructor(newExporter))
}

func newExporter(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
	exporter := &prometheusExporter{registry: prometheus.NewRegistry(), vectors: map[string]prometheus.Collector{}}
	exporter.registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		exporter,
	)
	return exporter, nil
}

// prometheusExporter has one vector for each metric name and set of label names. Its Describe method sends nothing,
// which makes it an unchecked collector: Benthos uses some metric names with several sets of label names.
type prometheusExporter struct {
	registry *prometheus.Registry
	mu       sync.Mutex
	vectors  map[string]prometheus.Collector
}

func (*prometheusExporter) Describe(chan<- *prometheus.Desc) {}

func (e *prometheusExporter) Collect(metrics chan<- prometheus.Metric) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, vector := range e.vectors {
		vector.Collect(metrics)
	}
}

func getOrCreateVector[V prometheus.Collector](
	exporter *prometheusExporter, kind, name string, labelNames []string, newVector func() V,
) V {
	exporter.mu.Lock()
	defer exporter.mu.Unlock()
	key := strings.Join(slices.Concat([]string{kind, name}, labelNames), "\x00")
	if exporter.vectors[key] == nil {
		exporter.vectors[key] = newVector()
	}
	return exporter.vectors[key].(V)
}

const metricHelp = "See docs/operations.md, or Benthos's metrics."

// sanitizeLabelValues replaces invalid UTF-8, on which the Prometheus client panics.
func sanitizeLabelValues(labelValues []string) []string {
	labelValues = slices.Clone(labelValues)
	for i, value := range labelValues {
		labelValues[i] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return labelValues
}

func (e *prometheusExporter) NewCounterCtor(name string, labelNames ...string) service.MetricsExporterCounterCtor {
	vector := getOrCreateVector(e, "counter", name, labelNames, func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: metricHelp}, labelNames)
	})
	return func(labelValues ...string) service.MetricsExporterCounter {
		return counterAdapter{vector.WithLabelValues(sanitizeLabelValues(labelValues)...)}
	}
}

func (e *prometheusExporter) NewGaugeCtor(name string, labelNames ...string) service.MetricsExporterGaugeCtor {
	vector := getOrCreateVector(e, "gauge", name, labelNames, func() *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: metricHelp}, labelNames)
	})
	return func(labelValues ...string) service.MetricsExporterGauge {
		return gaugeAdapter{vector.WithLabelValues(sanitizeLabelValues(labelValues)...)}
	}
}

func (e *prometheusExporter) NewTimerCtor(name string, labelNames ...string) service.MetricsExporterTimerCtor {
	vector := getOrCreateVector(e, "timer", name, labelNames, func() *prometheus.HistogramVec {
		options := prometheus.HistogramOpts{Name: strings.TrimSuffix(name, "_ns") + "_seconds", Help: metricHelp}
		return prometheus.NewHistogramVec(options, labelNames)
	})
	return func(labelValues ...string) service.MetricsExporterTimer {
		return timerAdapter{vector.WithLabelValues(sanitizeLabelValues(labelValues)...)}
	}
}

// HandlerFunc returns the handler that Benthos serves at /metrics.
func (e *prometheusExporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP
}

func (*prometheusExporter) Close(context.Context) error { return nil }

type counterAdapter struct{ counter prometheus.Counter }

func (c counterAdapter) Incr(value int64)          { c.IncrFloat64(float64(value)) }
func (c counterAdapter) IncrFloat64(value float64) { c.counter.Add(max(value, 0)) }

type gaugeAdapter struct{ gauge prometheus.Gauge }

func (g gaugeAdapter) Set(value int64)          { g.gauge.Set(float64(value)) }
func (g gaugeAdapter) SetFloat64(value float64) { g.gauge.Set(value) }

type timerAdapter struct{ observer prometheus.Observer }

func (t timerAdapter) Timing(nanoseconds int64) {
	t.observer.Observe(time.Duration(nanoseconds).Seconds())
}
