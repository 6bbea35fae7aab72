// Package oracles holds Tenure's reading of schedules to the libraries that other systems read them with.
package oracles
