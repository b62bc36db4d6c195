<View>
  <Labels name="label" toName="video" smart="false">
    <Label value="Person"/>
    <Label value="Point"/>
    <Label value="Ignore" background="#777777"/>
  </Labels>
  <Video name="video" value="$video" frameRate="$fps" height="420" timelineHeight="200"/>
  <VideoRectangle name="box" toName="video" smart="false"/>
  <TimelineLabels name="span" toName="video" smart="false">
    <Label value="Walking"/>
    <Label value="Standing"/>
    <Label value="Talking"/>
    <Label value="Member" background="#1f77b4"/>
    <Label value="Occluded" background="#999999"/>
    <Label value="Excluded" background="#333333"/>
  </TimelineLabels>
  <TextArea name="who" toName="video" perRegion="true" displayMode="region-list" editable="true" maxSubmissions="1" rows="1" placeholder="who" smart="false"/>
  <TextArea name="identity" toName="video" perRegion="true" editable="true" maxSubmissions="1" rows="1" placeholder="identity" smart="false"/>
  <Choices name="shape" toName="video" perRegion="true" whenTagName="label" showInline="true" smart="false">
    <Choice value="Rectangle"/>
    <Choice value="Ellipse"/>
    <Choice value="Point"/>
  </Choices>
</View>
