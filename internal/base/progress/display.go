package progress

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	maxDisplayedTasks = 6
	logLineWidth      = 160
	// A narrow terminal keeps progressTextWidth columns for the numbers. The bar shrinks first, and then the name.
	progressTextWidth          = 40
	maxBarWidth, minBarWidth   = 20, 5
	maxNameWidth, minNameWidth = 48, 12
	ansiEraseDown              = "\x1b[J"
	// Line wrapping is disabled while drawing, so that each line occupies one terminal row.
	ansiDisableWrap, ansiEnableWrap = "\x1b[?7l", "\x1b[?7h"
)

// DrawBars draws a progress bar for each task on terminal until ctx ends.
//
// Benthos writes its log to the same terminal. The cursor is therefore left above the bars: a log line overwrites
// them, and the next frame is drawn below that line.
func (t *Tracker) DrawBars(ctx context.Context, terminal io.Writer, getWidth func() int) {
	hasFrame := false
	draw := func(frame string) {
		if frame != "" || hasFrame {
			_, _ = io.WriteString(terminal, ansiEraseDown+frame)
		}
		hasFrame = frame != ""
	}
	defer draw("")
	runPeriodically(ctx, 250*time.Millisecond, func() { draw(t.renderFrame(time.Now(), getWidth())) })
}

func (t *Tracker) renderFrame(now time.Time, width int) string {
	tasks, omittedCount := t.ListTasks(maxDisplayedTasks)
	if len(tasks) == 0 {
		return ""
	}
	names := make([][]rune, len(tasks))
	longestNameLength := 0
	for i, task := range tasks {
		quotedName := strconv.Quote(task.Name)
		names[i] = []rune(quotedName[1 : len(quotedName)-1])
		longestNameLength = max(longestNameLength, len(names[i]))
	}
	nameWidth := min(longestNameLength, maxNameWidth, max(minNameWidth, width-progressTextWidth-1))
	barWidth := min(maxBarWidth, width-progressTextWidth-nameWidth-2)
	// Blank rows above the bars are reserved for one log line.
	lines := make([]string, (logLineWidth+width-1)/width)
	for i, task := range tasks {
		name := string(names[i])
		bar := ""
		// Long names are truncated at the start, because collection names usually differ at the end.
		if excessLength := len(names[i]) - nameWidth; excessLength > 0 {
			name = "…" + string(names[i][excessLength+1:])
		}
		if barWidth >= minBarWidth {
			filledWidth := int(task.Done * int64(barWidth) / task.Total)
			bar = strings.Repeat("█", filledWidth) + strings.Repeat("░", barWidth-filledWidth) + " "
		}
		line := fmt.Sprintf("%-*s %s%s", nameWidth, name, bar, task.FormatProgress(now))
		// With wrapping disabled, each character beyond width would overwrite the last column.
		lines = append(lines, fmt.Sprintf("%.*s", width, line))
	}
	if omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omittedCount))
	}
	return fmt.Sprintf("%s%s%s\r\x1b[%dA", ansiDisableWrap, strings.Join(lines, "\n"), ansiEnableWrap, len(lines)-1)
}

// LogPeriodically logs the progress of the tasks, if there are any, at each interval until ctx ends.
func (t *Tracker) LogPeriodically(ctx context.Context, interval time.Duration, logf func(format string, args ...any)) {
	runPeriodically(ctx, interval, func() {
		tasks, omittedCount := t.ListTasks(maxDisplayedTasks)
		var parts []string
		for _, task := range tasks {
			parts = append(parts, task.Name+": "+task.FormatProgress(time.Now()))
		}
		if omittedCount > 0 {
			parts = append(parts, fmt.Sprintf("and %d more", omittedCount))
		}
		if len(parts) > 0 {
			logf("Snapshotting %s.", strings.Join(parts, "; "))
		}
	})
}

func runPeriodically(ctx context.Context, interval time.Duration, callback func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			callback()
		case <-ctx.Done():
			return
		}
	}
}
