package status

// Unselected is the phase of a collection that the pipeline has read, and that its config no longer selects.
const Unselected Phase = "unselected"

// MarkUnselected records that the config no longer selects the collection.
func (c *Collection) MarkUnselected() {
	c.Phase = Unselected
	c.Snapshot = nil
	c.LagSeconds = nil
	c.LastError = nil
	c.DisabledReason = new("the collection is no longer selected; kyma-connect drop removes its tables")
}
