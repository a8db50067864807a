package streamstate

// FormatPlan lists the faster message formats that no component of a pipeline can distinguish from JSON messages. The
// zero value selects none of them.
type FormatPlan struct {
	// InputUsesBSON makes each input with format: auto emit BSON batches.
	InputUsesBSON bool
	// InputUsesBundles makes a kafka input with format: auto emit the bundles of format: debezium.
	InputUsesBundles bool
	// DebeziumUsesBSON makes a debezium_mongo with format: auto emit BSON batches.
	DebeziumUsesBSON bool
	// DefersFlattening makes kyma_flatten pass parsed documents to the output instead of flat JSON rows.
	DefersFlattening bool
	// HasDirectPath is true if each batch of the only input passes through one pipeline thread and then to tables, as
	// one batch. Benthos then continues to read while earlier batches wait for their commit.
	HasDirectPath bool
	// AllowsSmallBatches is true if the pipeline has a direct path, and no processor depends on the size of a batch.
	AllowsSmallBatches bool
}

// SetFormatPlan stores the plan of the pipeline's config. In streams mode, the Pipeline without a StreamID keeps the
// zero plan, because its resources serve streams with other configs.
func (p *Pipeline) SetFormatPlan(plan FormatPlan) {
	if p.StreamID != "" || !p.isInStreamsMode() {
		p.formatPlan = plan
	}
}

// LoadFormatPlan returns the plan of the pipeline's config. In streams mode it waits for the check of that config, so a
// component calls it once, and not from its constructor.
func (p *Pipeline) LoadFormatPlan() FormatPlan {
	if p.isInStreamsMode() && p.Host.OnConnect(p) != nil {
		return FormatPlan{} // CheckBeforeConnect reports the error.
	}
	return p.formatPlan
}

func (p *Pipeline) isInStreamsMode() bool { return p.Host != nil && p.Host.OnConnect != nil }
