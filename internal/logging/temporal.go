// Package logging sets up zap, for holdfast and for Temporal's SDK.
package logging

import (
	"go.temporal.io/sdk/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// JSON returns a logger that writes one object a line.
func JSON(out zapcore.WriteSyncer, level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(out), level))
}

// SDK lets Temporal's SDK log through zap.
func SDK(logger *zap.Logger) log.Logger { return sdkLogger{logger.Sugar()} }

type sdkLogger struct{ zap *zap.SugaredLogger }

func (l sdkLogger) Debug(message string, pairs ...any) { l.zap.Debugw(message, pairs...) }
func (l sdkLogger) Info(message string, pairs ...any)  { l.zap.Infow(message, pairs...) }
func (l sdkLogger) Warn(message string, pairs ...any)  { l.zap.Warnw(message, pairs...) }
func (l sdkLogger) Error(message string, pairs ...any) { l.zap.Errorw(message, pairs...) }
